#pragma once

#include "checkers/commands/differences.h"
#include "checkers/commands/fuzz_steps.h"
#include "checkers/commands/fuzzing.h"
#include "checkers/commands/targets.h"

namespace tpcheck {

// All have the same proofs and generated cases. `check` adds saved cases and measures, `prove` keeps the worst inputs,
// `audit` does both, and `fuzz` goes on from where `check` ends.
enum class Purpose { Check, Prove, Fuzz, Audit };

void report_interruption(ProgramReport& report, const std::string& target);
Clock::time_point deadline_of(const FuzzOptions& fuzzing);

// One program on one target.
class TargetJob {
 public:
  // `compares` says that there are other targets. The probes are the saved cases.
  TargetJob(Purpose purpose, const Program& program, const TargetSpec& spec, bool compares, std::vector<Probe> probes,
            Invocation& invocation, ProgramReport& report);

  // Without a target, it only proves. Returns what there is to compare, if the kernels ran well.
  // With `standing`, it leaves the search and the conclusion for later.
  std::optional<Contender> run(const Target* target, Clock::time_point deadline, Standing* standing);

  // The case that the options name. It may be there for a stray access, so it need not be judged sharply.
  void replay(const Target& target);

  Tally::Totals search_alone(const Target& target, const Proofs& proofs);

  void conclude(const Standing& standing, const std::vector<Tally::Totals>& shards);

 private:
  Tally tally_for(const Target* target);
  void search(const Target& target, const Proofs& proofs, Clock::time_point deadline, Tally& tally);
  void conclude(const Proofs& proofs, Tally& tally);
  bool seeks_worst() const;
  void examine(const Target& target, Exhibit& exhibit) const;
  void progress(const std::string& text) const;
  void add_generated_cases(const Proofs& proofs);
  void add_witnesses();
  void note_unreached_sizes();
  Trial trial_of(const Target& target, const Probe& probe, bool is_measured) const;
  void run_cases(const Target& target, Tally& tally) const;
  void search_worst_cases(const Target& target, const Proofs& proofs, Tally& tally) const;

  Purpose purpose_;
  const Program& program_;
  const TargetSpec& spec_;
  bool compares_;
  Invocation& invocation_;
  const Options& options_;
  ProgramReport& report_;
  Plan plan_;
  std::vector<Probe> probes_;
  std::vector<Probe> witnesses_;  // Also among those.
  std::optional<Probe> data_;
};

}  // namespace tpcheck
