#pragma once

#include <cstdint>

#include "checkers/solver/chain.h"
#include "checkers/solver/outcome.h"

namespace tpcheck::solver {

enum class Meaning : uint8_t { Ideal, Plan };

// Whether the root can be infinite, NaN or undefined, in real arithmetic that has room for every result of that
// meaning. So Impossible is a proof, and Possible is only a hint.
Search find_non_finite_in_reals(const Chain& chain, Meaning meaning, double effort);

// For a chain that `is_all_integers`: whether an ideal value can be undefined or outside its `exact_ranges`.
// Impossible proves the root exact. Polynomials that defeat a bit-precise search are easy here.
Search find_misfit_in_reals(const Chain& chain, double effort);

}  // namespace tpcheck::solver
