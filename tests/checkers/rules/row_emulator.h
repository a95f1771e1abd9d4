#pragma once

#include "tests/checkers/rules/arithmetic.h"

// The operations on one row, by one of the usual algorithms, which `math` chooses.
namespace tpcheck::test {

Values emulate_reduction(Arithmetic& math, op::Reduce::Kind kind, const op::Accumulation& accumulation,
                         const Values& row);

// A kernel may round the probabilities to `early` before it normalises them.
Values emulate_normalization(Arithmetic& math, const op::Normalize& operation, const Values& row,
                             const std::optional<Rounding>& early);

}  // namespace tpcheck::test
