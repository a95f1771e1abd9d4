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
  bool has_failed() const { return totals_.has_failed; }
  // A kernel was found wrong, or cannot be run: more cases would add nothing.
  bool is_settled() const { return totals_.is_settled; }

  // All that `finish` needs of the trials so far. A tally that adds those of others has none of their cases.
  struct Totals {
    Coverage coverage;
    bool has_failed = false;
    bool is_settled = false;
    int64_t waived_cases = 0;
    std::set<size_t> waivers;  // Those that were used.
    std::map<NodeId, Sharpness> sharpness;
    std::map<int, Trial::Errors> worst;          // By tensor.
    std::map<int, Trial::Errors> measured;       // By tensor.
    std::set<int> refuted;                       // Claims.
    std::map<int, std::string> measured_doubts;  // For each `measure` claim that was tested; empty if it held.
  };
  const Totals& totals() const { return totals_; }
  void add(const Totals& other);

  bool has_refuted(const Claim& claim) const;
  // The case with the largest error in this tensor.
  std::optional<Case> worst_input(int tensor) const;

  struct Contents {
    const Proofs* proofs = nullptr;  // Without them, `prove` claims appear only if they are refuted.
    bool measures = false;
    bool witnesses = false;
    bool needs_sharp_values = true;  // A result that was never judged sharply leaves the verdict undecided.
  };
  void finish(const Contents& contents);

 private:
  // Returns false if it is waived.
  bool report_finding(const Finding& found, const Trial& trial, bool is_saved);
  bool waives(const Finding& finding);
  bool is_worst(int tensor, const Trial::Errors& errors) const;
  void add_claims(const Trial& trial, bool is_saved);
  void report_first(const Trial& trial);

  // The parts of `finish`, in tally_report.cpp.
  const Waiver* waiver_of_wrong_values() const;
  void report_waivers();
  void report_bounds(const Contents& contents);
  void report_claims(const Contents& contents);
  void report_coverage();
  void report_unjudged();
  void report_sharpness();

  const Program& program_;
  std::string target_;
  Invocation& invocation_;
  ProgramReport& report_;
  Examine examine_;
  Totals totals_;
  std::map<int, Case> worst_inputs_;                                    // By tensor, up to the step of its worst error.
  std::map<std::tuple<FindingKind, std::string, int>, bool> reported_;  // False for one that is waived.
  bool has_far_remark_ = false;
};

}  // namespace tpcheck
