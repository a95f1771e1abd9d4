#pragma once

#include "checkers/commands/invocation.h"
#include "checkers/fuzz/shrink.h"
#include "checkers/prove/prover.h"

namespace tpcheck {

// Gathers the trials on one target into a program's report, and saves the cases that show something.
class Tally {
 public:
  // Turns a new finding and its trial into those to report.
  using Examine = std::function<void(Exhibit&)>;

  Tally(
      const Plan& plan, std::string target, Invocation& invocation, ProgramReport& report,
      Examine examine = [](Exhibit&) {});

  const std::string& target() const { return target_; }

  void add(const Trial& trial, bool is_saved = false);
  bool has_failed() const { return has_failed_; }
  // A kernel was found wrong, or cannot be run: more cases would add nothing.
  bool is_settled() const { return settled_; }

  // All that `finish` needs of the trials so far. A tally that adds those of others has none of their cases.
  struct Totals {
    Coverage coverage;
    bool has_failed = false;
    bool is_settled = false;
    int64_t waived_cases = 0;
    std::set<size_t> waivers;
    std::map<NodeId, Sharpness> sharpness;
    std::map<int, Trial::Errors> worst;
    std::map<int, Trial::Errors> measured;
    std::set<int> refuted;
    std::map<int, std::string> measured_doubts;
  };
  Totals totals() const;
  void add(const Totals& other);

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

  // Returns false if it is waived.
  bool report_finding(const Finding& found, const Trial& trial, bool is_saved);
  bool waives(const Finding& finding);
  const Waiver* waiver_of_wrong_values() const;
  bool is_worst(int tensor, const Trial::Errors& errors) const;
  void add_claims(const Trial& trial, bool is_saved);
  void report_waivers();
  void report_first(const Trial& trial);
  void report_bounds(const Contents& contents);
  void report_claims(const Contents& contents);
  void report_unjudged();
  void report_sharpness();

  const Program& program_;
  std::string target_;
  Invocation& invocation_;
  ProgramReport& report_;
  Examine examine_;
  Coverage coverage_;
  bool has_failed_ = false;
  bool has_far_remark_ = false;
  bool settled_ = false;
  int64_t waived_cases_ = 0;
  std::map<std::tuple<FindingKind, std::string, int>, bool> reported_;  // False for one that is waived.
  std::set<size_t> waivers_;                                            // Those that were used.
  std::map<NodeId, Sharpness> sharpness_;
  std::map<int, Worst> worst_;                  // By tensor.
  std::map<int, Trial::Errors> measured_;       // By tensor.
  std::set<int> refuted_;                       // Claims.
  std::map<int, std::string> measured_doubts_;  // For each `measure` claim that was tested; empty if it held.
};

}  // namespace tpcheck
