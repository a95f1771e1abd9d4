#pragma once

#include <optional>

#include "checkers/prove/bounding.h"

// Bounds on the states, from which one step of the rules bounds everything else.
namespace tpcheck {

// The states before the first step. `givens` has none.
StateBounds initial_states(const Plan& plan, const Givens& givens);

struct Reach {
  Givens givens;
  std::map<int, std::string> doubts;  // For the user: why a state has no error bound, or just that of its range.
};

// The states at the start of each of the first `steps` steps, or of every step. Each step of the rules takes its cost
// from `effort`; with less of it the bounds are looser, and still hold.
Reach reachable_states(const Plan& plan, Givens givens, std::optional<int64_t> steps, double effort);

}  // namespace tpcheck
