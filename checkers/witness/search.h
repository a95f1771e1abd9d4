#pragma once

#include <optional>

#include "checkers/rules/plan.h"
#include "checkers/witness/score.h"

namespace tpcheck {

struct Search {
  Aim aim;
  double enough = kInfinity;  // It ends above this score.
  double effort = 1;          // In units of about a second, counted in work and never in time.
  uint64_t seed = 0;
  bool may_outlast = false;   // Whether a case may take more steps than the program or the claim names.
  std::optional<Sizes> peak;  // Where the proof is worst.
  std::optional<Case> best_so_far;
};

// Takes the best of the constructed cases and the one given, and improves it by random changes on the target. Nothing
// if no case can be run.
std::optional<Case> worst_case(const Plan& plan, const Target& target, const Search& search);

}  // namespace tpcheck
