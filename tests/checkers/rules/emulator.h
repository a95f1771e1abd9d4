#pragma once

#include "program/case.h"
#include "tests/checkers/rules/arithmetic.h"

namespace tpcheck::test {

// What a permitted kernel, drawn from `seed`, computes at each node. A sum that starts from its bias has no values of
// its own.
std::vector<Values> emulate(const Program& program, const Case& input, bool built_in, uint64_t seed);

}  // namespace tpcheck::test
