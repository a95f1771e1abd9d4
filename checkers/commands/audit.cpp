#include "checkers/commands/audit.h"

#include "checkers/commands/checkpoint_audit.h"
#include "checkers/commands/program_audit.h"

namespace tpcheck {

AuditReport& start_audit(const Options& options, ProgramReport& report) {
  const auto audit =
      std::make_shared<AuditReport>(AuditReport{options.auditing.command,
                                                options.seed,
                                                {{"tpcheck", std::string(version())}, {"Z3", TPCHECK_Z3_VERSION}},
                                                options.auditing.budget});
  report.audit = audit;
  return *audit;
}

ProgramReport audit(const std::filesystem::path& path, const Options& options) {
  Invocation invocation(options);
  if (is_program(path)) {
    return invocation.with_program(path, [&](const Program& program, ProgramReport& report) {
      audit_program(program, invocation, report, start_audit(options, report));
    });
  }
  return invocation.with_report(path, [&](ProgramReport& report) {
    CheckpointAudit steps(path, options, report, start_audit(options, report));
    auditing::TensorAudits tensors;
    for (const std::vector<size_t>& all : steps.parts(1)) tensors = steps.audit_tensors(all);
    if (steps.take(std::move(tensors))) steps.run_model();
    steps.finish();
  });
}

}  // namespace tpcheck
