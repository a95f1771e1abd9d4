#pragma once

#include <vector>

#include "checkers/solver/filling.h"
#include "checkers/witness/recipe.h"

namespace tpcheck {

// A fixed, seeded list of cases: each pattern at small, ragged and long sizes, the small ones first; recipes from the
// generators; and for a user's kernels a sweep of sizes. It is cut to a budget of work; with `at_any_cost`, a few cases
// stay however large the program is.
std::vector<Probe> generated_probes(const Program& program, uint64_t seed, bool is_for_user, bool at_any_cost);

// The program's own data. Unless `at_largest_sizes`, the sizes and steps shrink until the case is affordable.
Probe data_probe(const Program& program, uint64_t seed, bool at_largest_sizes);

// The tensors that the filling leaves out are at the top of their range.
Probe constant_probe(const Program& program, const Sizes& sizes, const Filling& filling, uint64_t choice_seed);

bool is_affordable(const Program& program, const Sizes& sizes);

}  // namespace tpcheck
