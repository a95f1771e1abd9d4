#pragma once

#include "checkers/witness/recipe.h"

// RapidCheck generators of cases, from a program's ranges and dims. One seed gives one result on every machine.
namespace tpcheck {

// A step costs at most `limit`, in the units of case_cost, unless the program has no sizes that small.
Recipe draw_recipe(const Program& program, double limit, uint64_t seed);

Sizes draw_any_sizes(const Program& program, double limit, uint64_t seed);
Fill draw_fill(const TensorDecl& tensor, Range range, uint64_t seed);

}  // namespace tpcheck
