#pragma once

#include "checkers/commands/invocation.h"
#include "checkers/commands/trial.h"
#include "checkers/prove/prover.h"

namespace tpcheck {

// Gathers the trials on one target into a program's report, and saves the cases that show something.
class Tally {
 public:
  Tally(const Plan& plan, std::string target, Invocation& invocation, ProgramReport& report);

  void add(const Trial& trial);
  // A kernel was found wrong, or cannot be run: more cases would add nothing.
  bool is_settled() const { return settled_; }

  bool has_refuted(const Claim& claim) const;
  // The case with the largest error in this tensor.
  std::optional<Case> worst_input(int tensor) const;

  struct Contents {
    const Proofs* proofs = nullptr;  // Without them, `prove` claims appear only if they are refuted.
    bool measures = false;
    bool witnesses = false;
  };
  void finish(const Contents& contents);

 private:
  struct Worst {
    Trial::Errors errors;
    Case input;  // Up to the step of that error.
  };

  void report_finding(Finding finding, const Trial& trial, std::string& case_path);
  void report_first(const Trial& trial);
  void report_bounds(const Contents& contents);
  void report_claims(const Contents& contents);
  void report_sharpness();

  const Program& program_;
  std::string target_;
  Invocation& invocation_;
  ProgramReport& report_;
  Coverage coverage_;
  bool settled_ = false;
  std::set<std::tuple<FindingKind, std::string, int>> reported_;
  std::map<NodeId, Sharpness> sharpness_;
  std::map<int, Worst> worst_;                  // By tensor.
  std::map<int, Trial::Errors> measured_;       // By tensor.
  std::set<int> refuted_;                       // Claims.
  std::map<int, std::string> measured_doubts_;  // For each `measure` claim that was tested; empty if it held.
};

}  // namespace tpcheck
