#pragma once

#include <map>

#include "checkers/conform/claim_test.h"
#include "checkers/conform/judge.h"
#include "checkers/report/report.h"
#include "device/target.h"
#include "program/record.h"

namespace tpcheck {

// One case, run and judged.
struct Trial {
  Case input;                // Before any record. Its steps end with the last that was run.
  bool is_measured = false;  // `measure` claims apply to it.
  bool is_covered = true;    // Proofs cover it: no input was rounded by `load`.
  bool finished = false;     // The kernels ran every step, and wrote everything.
  int64_t judged_steps = 0;
  std::set<std::string> choices;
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
};

bool has_measures(const Program& program);

// Passes the params through the record, if there is one, and keeps its losses and faults. Nothing if that cannot be
// saved, as an integer that does not fit.
std::optional<Case> case_as_run(const Program& program, Trial& trial);

// Says in the finding at which step it arose.
void note_step(const Program& program, Finding& finding, int64_t step);

struct Scrutiny {
  bool is_measured = false;
  // The work to spend on judging, in the units of case_cost. Past it only some steps are judged: the first ones, evenly
  // spaced ones, the last, and those at which an error leaps. All are measured. With 0, none is judged.
  double allowance = kInfinity;
};

Trial assess(const Plan& plan, const Target& target, Case input, const Scrutiny& scrutiny);

}  // namespace tpcheck
