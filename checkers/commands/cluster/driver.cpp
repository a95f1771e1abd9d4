#include "checkers/commands/cluster/driver.h"

#include <fmt/core.h>

#include "checkers/commands/cluster/bundle.h"
#include "checkers/commands/cluster/dependencies.h"
#include "checkers/commands/saved_cases.h"
#include "checkers/commands/targets.h"
#include "checkers/report/packing.h"

namespace tpcheck::cluster {

namespace fs = std::filesystem;

std::vector<Result> run_all(const std::vector<Errand>& errands, const std::vector<std::string>& bundles,
                            const Cluster& cluster) {
  if (errands.empty()) return {};
  std::vector<Task> tasks;
  tasks.reserve(errands.size());
  for (const auto& [name, bundle, order, race] : errands) {
    const bool is_alone = order.kind == Order::Kind::Model || order.kind == Order::Kind::ProgramAudit;
    tasks.push_back({fmt::format("{}: {}", order.path, name), bundle, pack(order), is_alone, race});
  }
  const std::vector<Outcome> outcomes = cluster.run(bundles, tasks);
  TPCHECK_ASSERT(outcomes.size() == errands.size());
  std::vector<Result> results(outcomes.size());
  for (size_t i = 0; i < outcomes.size(); ++i) {
    if (outcomes[i].result) {
      results[i] = result_in(*outcomes[i].result);
    } else if (!errands[i].race || !outcomes[i].loss.empty()) {
      const std::string& path = errands[i].order.path;
      const std::string message = fmt::format("{} was lost: {}", errands[i].name, outcomes[i].loss);
      results[i] = {.report = {.path = path, .findings = {unsupported({{path}, message})}}};
    }
    if (!outcomes[i].crashes.empty())
      results[i].report.notes.push_back(fmt::format("{} lost a worker: {}", errands[i].name, outcomes[i].crashes));
  }
  return results;
}

std::string packed_bundle(std::vector<fs::path> files, const Cluster& cluster) {
  for (const fs::path& more : cluster.more_files) {
    if (!fs::exists(more)) throw InputError({more.string()}, "there is no such file or folder to ship");
    files.push_back(more);
    if (fs::is_directory(more)) files.insert(files.end(), fs::recursive_directory_iterator(more), {});
  }
  return packed(bundle_of(files, cluster.shipped_bytes));
}

std::string packed_bundle(const Program& program, const Options& options, const Cluster& cluster) {
  if (options.smt) throw InputError({}, "--smt is for a run on one machine");
  if (!text_of(program, options.parsing)) throw InputError({program.path.string()}, "only a file can go to a worker");
  std::vector<fs::path> files = dependencies_of(program);
  std::ranges::move(cases_beside(program.path), std::back_inserter(files));
  for (const TargetSpec& target : targets_of(program, options)) {
    if (target.machine_file) files.push_back(*target.machine_file);
  }
  return packed_bundle(std::move(files), cluster);
}

void bring_back(Finding& finding, const Result& result, const Program& program, Invocation& invocation,
                ProgramReport& report) {
  if (finding.case_path.empty()) return;
  finding.case_path = invocation.save_copy(program, result.files.at(finding.case_path).contents);
  const auto is_its_origin = [&](const fs::path& saved) {
    return std::ranges::count(finding.details, std::pair(std::string("input"), saved.string())) > 0;
  };
  if (std::ranges::none_of(cases_beside(program.path), is_its_origin)) invocation.keep(program, finding, report);
}

void take_error(Result& result, std::optional<Finding>& error) {
  if (!std::exchange(result.report.bad_input, false)) return;
  if (!error) error = std::move(result.report.findings.back());
  result.report.findings.pop_back();
}

void report_error(std::optional<Finding> error, ProgramReport& report) {
  if (!error) return;
  report.bad_input = true;
  report.findings.push_back(std::move(*error));
}

}  // namespace tpcheck::cluster
