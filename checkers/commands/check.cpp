// `check`, `prove` and `fuzz`, of each program on each of its targets.
#include "checkers/commands/discovery.h"
#include "checkers/commands/program_audit.h"
#include "checkers/commands/saved_cases.h"
#include "checkers/commands/target_job.h"

namespace tpcheck {
namespace {

namespace fs = std::filesystem;

// The deadline is for `fuzz`, and so are the standings, which put off its searches.
void on_each_target(Purpose purpose, const Program& program, const std::vector<TargetSpec>& specs,
                    Clock::time_point deadline, Invocation& invocation, ProgramReport& report,
                    std::vector<Standing>* standings = nullptr) {
  const Options& options = invocation.options;
  // Bad input shows before any long work.
  std::vector<std::unique_ptr<Target>> targets(specs.size());
  for (size_t i = 0; i < specs.size(); ++i) {
    if (*options.stop) return report_interruption(report, specs[i].name);
    options.progress(program.path, "loading the kernels for " + specs[i].name);
    try {
      report_machine(program, specs[i], program.largest_sizes(), report);
      targets[i] = make_target(program, specs[i], options.kernel);
    } catch (const Unsupported& error) {
      report.findings.push_back(unsupported(error, specs[i].name));
    }
  }
  const std::vector<Probe> saved =
      purpose != Purpose::Prove ? saved_probes(program, options, report) : std::vector<Probe>();
  const int queries = invocation.queries();
  std::vector<Contender> contenders;
  for (size_t i = 0; i < specs.size(); ++i) {
    if (*options.stop) {
      report_interruption(report, specs[i].name);
      continue;
    }
    const auto end = Clock::now() + (deadline - Clock::now()) / static_cast<int>(specs.size() - i);
    TargetJob on_target(purpose, program, specs[i], specs.size() > 1, saved, invocation, report);
    Standing* standing = standings != nullptr ? &standings->emplace_back(Standing{i}) : nullptr;
    if (options.only_case) {
      if (targets[i]) on_target.replay(*targets[i]);
    } else if (auto contender = on_target.run(targets[i].get(), end, standing)) {
      contenders.push_back(std::move(*contender));
    }
  }
  if (contenders.size() > 1) options.progress(program.path, "comparing the targets");
  if (!*options.stop) report.differences = differences_between(program, contenders);
  if (!options.searches)
    report.note_once("with --no-search, no case was run: no kernel was tested, and no claim could be refuted");
  if (options.smt && invocation.queries() == queries) report.note_once("Z3 was asked nothing, so --smt wrote no file");
}

std::vector<ProgramReport> on_each_program(Purpose purpose, const std::vector<fs::path>& paths,
                                           const Options& options) {
  const Clock::time_point end = deadline_of(options.fuzzing);
  return for_each_program(
      paths, options, [&](const Program& program, Invocation& invocation, ProgramReport& report, Place place) {
        const auto deadline = Clock::now() + (end - Clock::now()) / static_cast<int>(place.count - place.index);
        on_each_target(purpose, program, targets_of(program, options), deadline, invocation, report);
      });
}

}  // namespace

void check_and_prove(const Program& program, const std::vector<TargetSpec>& targets, Invocation& invocation,
                     ProgramReport& report) {
  on_each_target(Purpose::Audit, program, targets, Clock::now(), invocation, report);
}

std::vector<Standing> check_before_search(const Program& program, Invocation& invocation, ProgramReport& report) {
  std::vector<Standing> standings;
  on_each_target(Purpose::Fuzz, program, targets_of(program, invocation.options), Clock::now(), invocation, report,
                 &standings);
  return standings;
}

Tally::Totals search_shard(const Program& program, const Standing& standing, Invocation& invocation,
                           ProgramReport& report) {
  const Options& options = invocation.options;
  const TargetSpec spec = targets_of(program, options).at(standing.target);
  const std::unique_ptr<Target> target = make_target(program, spec, options.kernel);
  return TargetJob(Purpose::Fuzz, program, spec, false, saved_probes(program, options, report), invocation, report)
      .search_alone(*target, standing.proofs);
}

void conclude_search(const Program& program, const Standing& standing, const std::vector<Tally::Totals>& shards,
                     Invocation& invocation, ProgramReport& report) {
  const TargetSpec spec = targets_of(program, invocation.options).at(standing.target);
  TargetJob(Purpose::Fuzz, program, spec, false, {}, invocation, report).conclude(standing, shards);
}

std::vector<ProgramReport> check(const std::vector<fs::path>& paths, const Options& options) {
  return on_each_program(Purpose::Check, paths, options);
}
std::vector<ProgramReport> prove(const std::vector<fs::path>& paths, const Options& options) {
  return on_each_program(Purpose::Prove, paths, options);
}
std::vector<ProgramReport> fuzz(const std::vector<fs::path>& paths, const Options& options) {
  return on_each_program(Purpose::Fuzz, paths, options);
}

}  // namespace tpcheck
