// An audit's tasks: a checkpoint's tensors in parts and then its model, or a whole program.
#include "checkers/commands/audit.h"

#include <fmt/core.h>

#include "checkers/commands/checkpoint_audit.h"
#include "checkers/commands/cluster/driver.h"
#include "core/files.h"

namespace tpcheck::cluster {
namespace {

namespace fs = std::filesystem;

Result run_one(const std::string& name, Order::Kind kind, const fs::path& path, const std::string& bundle,
               const Cluster& cluster) {
  const Order order = {kind, path};
  return std::move(run_all({{name, 0, order}}, {bundle}, cluster)[0]);
}

void add_remarks(Result& result, ProgramReport& report) {
  std::optional<Finding> error;
  take_error(result, error);
  if (error) throw InputError(error->source, error->message);
  std::ranges::move(result.report.findings, std::back_inserter(report.findings));
  std::ranges::move(result.report.notes, std::back_inserter(report.notes));
}

void on_checkpoint(const fs::path& path, const Options& options, const Cluster& cluster, ProgramReport& report) {
  AuditReport& audit = start_audit(options, report);
  CheckpointAudit steps(path, options, report, audit);
  const std::vector<std::string> bundles = {packed_bundle(steps.files(), cluster)};
  std::vector<Errand> errands;
  const std::vector<std::vector<size_t>> parts = steps.parts(cluster.tasks);
  for (const std::vector<size_t>& part : parts) {
    const Order order = {.kind = Order::Kind::Tensors, .path = path, .tensors = part};
    errands.push_back({fmt::format("part {} of {} of the weights", errands.size() + 1, parts.size()), 0, order});
  }
  auditing::TensorAudits tensors;
  for (Result& result : run_all(errands, bundles, cluster)) {
    add_remarks(result, report);
    tensors.merge(result.tensors);
  }
  // Each layer needs the one before, and each gradient the one after, so the model's run is one task.
  if (steps.take(std::move(tensors))) {
    Result result = run_one("the model's run", Order::Kind::Model, path, bundles[0], cluster);
    add_remarks(result, report);
    if (const auto& theirs = result.report.audit)
      std::tie(audit.model, audit.why_no_model) = std::tie(theirs->model, theirs->why_no_model);
    if (!audit.model && audit.why_no_model.empty()) audit.why_no_model = "its task did not finish";
    for (const auto& written : {options.auditing.ranges, options.auditing.logits}) {
      if (written && result.files.contains(*written)) write_file(*written, result.files.at(*written).contents);
    }
  }
  steps.finish();
}

void on_program(const Program& program, Invocation& invocation, const Cluster& cluster, ProgramReport& report) {
  const std::string bundle = packed_bundle(program, invocation.options, cluster);
  const Result result = run_one("the audit", Order::Kind::ProgramAudit, program.path, bundle, cluster);
  report = result.report;
  // The worker's command line may lack the options that only concern the driver.
  if (result.report.audit) {
    AuditReport& audit = start_audit(invocation.options, report) = *result.report.audit;
    audit.command = invocation.options.auditing.command;
  }
  for (Finding& finding : report.findings) bring_back(finding, result, program, invocation, report);
  for (BoundReport& bound : report.bounds) {
    if (!bound.witness.empty())
      bound.witness = invocation.save_copy(program, result.files.at(bound.witness).contents, bound.tensor);
  }
}

}  // namespace

ProgramReport audit(const fs::path& path, const Options& options, const Cluster& cluster) {
  Invocation invocation(options);
  if (is_program(path)) {
    return invocation.with_program(
        path, [&](const Program& program, ProgramReport& report) { on_program(program, invocation, cluster, report); });
  }
  return invocation.with_report(path, [&](ProgramReport& report) { on_checkpoint(path, options, cluster, report); });
}

}  // namespace tpcheck::cluster
