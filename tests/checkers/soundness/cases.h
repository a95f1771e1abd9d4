#pragma once

#include "checkers/rules/plan.h"
#include "checkers/witness/probes.h"
#include "numeric/random.h"

// Small cases of a program. Work is in the units of case_cost.
namespace tpcheck::test {

// Most often the largest, where a bound is nearest to the errors.
Sizes drawn_sizes(const Program& program, Random& random);

// The steps of a case that `work` pays for: with state, at least two.
int64_t affordable_steps(const Program& program, const Sizes& sizes, double work);

// Each tensor in a pattern of its own, or all in one.
Probe patterned_probe(const Program& program, const Sizes& sizes, int64_t steps, uint64_t seed);

// Why these values are no case of the program; empty if they are one.
std::string misfit(const Program& program, const Case& input);

// Its origin, sizes and first values.
std::string describe(const Program& program, const Case& input);

}  // namespace tpcheck::test
