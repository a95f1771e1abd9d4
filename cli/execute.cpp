#include "cli/execute.h"

#include <algorithm>

#include "checkers/report/baseline.h"
#include "core/interruption.h"

namespace tpcheck {

Executed execute(const CommandLine& arguments) {
  const Options& options = arguments.options;
  const auto with_text = [](std::pair<std::string, ProgramReport> both) {
    return Executed{{std::move(both.second)}, std::move(both.first)};
  };
  switch (arguments.command) {
    case Command::Check: return {check(arguments.paths, options)};
    case Command::Prove: return {prove(arguments.paths, options)};
    case Command::Fuzz: return {fuzz(arguments.paths, options)};
    case Command::Run: return {{run(arguments.program, arguments.inputs, arguments.outputs.value(), options)}};
    case Command::Compare: return {{compare(arguments.program, arguments.inputs, arguments.outputs.value(), options)}};
    case Command::Audit: return {{audit(arguments.program, options)}};
    case Command::Tensors: return with_text(tensors(arguments.program, options));
    case Command::Init: return with_text(draft(arguments.program, arguments.kernels, options));
  }
  TPCHECK_UNREACHABLE();
}

void conclude(const CommandLine& arguments, std::vector<ProgramReport>& reports) {
  end_if_interrupted();
  const Options& options = arguments.options;
  if (options.baseline && verdict_of(reports) == Verdict::Pass &&
      std::ranges::none_of(reports, &ProgramReport::compared_figures)) {
    const std::string path = options.baseline->path().string();
    options.on_report(reports.emplace_back(ProgramReport{
        .path = path, .findings = {{FindingKind::Unsupported, "no figure of this run is in the baseline", {path}}}}));
  }
  arguments.reports.write(reports);
}

}  // namespace tpcheck
