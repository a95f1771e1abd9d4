#pragma once

#include <map>

#include "checkers/conform/judge.h"
#include "checkers/conform/measure.h"
#include "device/target.h"

namespace tpcheck {

// One case, run and judged.
struct Trial {
  Case input;
  bool is_measured = false;  // `measure` claims apply to it.
  bool finished = false;     // The kernels ran to their end, and wrote everything.
  bool is_covered = true;    // Proofs cover it: no input was rounded by `load`.
  std::set<std::string> choices;
  Judgement judgement;
  std::map<int, Measurement> errors;  // By tensor, for the outputs and the tensors of claims.
  std::map<int, ClaimTest> claims;    // By claim, for those that apply and whose tensor was seen.
};

bool has_measures(const Program& program);

Trial assess(const Plan& plan, Case input, RunResult result, bool is_measured);

}  // namespace tpcheck
