#pragma once

#include <map>

#include "checkers/conform/claim_test.h"
#include "checkers/conform/judge.h"
#include "core/drift_point.h"
#include "device/target.h"
#include "program/record.h"

namespace tpcheck {

// One case, run and judged.
struct Trial {
  Case input;                          // Before any record. Its steps end with the last that was run.
  bool is_measured = false;            // `measure` claims apply to it.
  bool is_covered = true;              // Proofs cover it: no input was rounded by `load`.
  bool finished = false;               // The kernels ran every step, and wrote everything.
  bool has_undefined_results = false;  // In a case in which a `given` has undefined elements.
  int64_t taken_steps = 0;             // Fewer than the input's only where one launch reads later ones.
  int64_t judged_steps = 0;
  uint64_t instructions = 0;
  std::string far_remark;  // What was left out at its far sizes.
  std::set<std::string> choices;
  std::set<size_t> waivers;            // Under which the executor went on.
  std::vector<LaunchTouches> touches;  // Of the first step.
  std::vector<RecordLoss> records;
  Judgement judgement;
  // With state, the first step at which the values allowed for a result had grown too wide to tell anything.
  std::optional<int64_t> first_vacuous_step;

  struct Errors {
    Measurement all;
    int64_t steps = 0;
    int64_t worst_step = 0;
    std::vector<DriftPoint> drift;  // With state.
  };
  std::map<int, Errors> errors;     // By tensor, for the results and the tensors of claims.
  std::map<int, ClaimTest> claims;  // By claim, for those that apply and whose tensor was seen.

  // Those of the judgement, and then the claims that it refutes.
  std::vector<Finding> findings() const;
  // About what it took, in the units of case_cost.
  double work(const Program& program) const;
};

bool has_measures(const Program& program);

// Computes the givens. Passes the params through the record, if there is one, and keeps its losses and faults. Nothing
// if that cannot be saved, as an integer that does not fit.
std::optional<Case> case_as_run(const Program& program, Trial& trial);

// Says in the finding at which step it arose.
void note_step(const Program& program, Finding& finding, int64_t step);

// The work of judging the steps of a generated case. The built-in kernels have their own tests.
inline double usual_allowance(const Plan& plan) { return plan.any_kernel() ? 2e7 : 1e6; }

struct Scrutiny {
  bool is_measured = false;
  // The work to spend on judging, in the units of case_cost. Past it only some steps are judged: the first ones, evenly
  // spaced ones, the last, and those at which an error leaps. All are measured. With 0, none is judged.
  double allowance = kInfinity;
  // Otherwise a case without state that shows no fault may get no errors, and test no claim.
  bool needs_errors = true;
  ptx::Inspection* inspection = nullptr;
  // For a quick look at a large case: see `judge`. A fault then gets no errors either, and its finding no ideal.
  std::optional<WrongElement> only_around;
};

Trial assess(const Plan& plan, const Target& target, Case input, Scrutiny scrutiny);

}  // namespace tpcheck
