#pragma once

#include <cstdint>
#include <vector>

#include "checkers/solver/chain.h"
#include "checkers/solver/outcome.h"

namespace tpcheck::solver {

enum class Meaning : uint8_t { Ideal, Plan };

// These ask in real arithmetic that has room for every result of a meaning. So Impossible is a proof, and Possible is
// only a hint.

// Whether the root can be outside the reals and infinities of `allowed`, or NaN or undefined.
Search find_outside_in_reals(const Chain& chain, Meaning meaning, const Enclosure& allowed, Inquiry& inquiry,
                             double effort);

// Whether the root or its ideal can be other than finite, or they differ by more than absolute + relative |ideal|.
Search find_error_in_reals(const Chain& chain, double absolute, double relative, Inquiry& inquiry, double effort);

// What an ideal is to do.
struct Mishap {
  enum class Kind : uint8_t { Undefined, Overflow, Outside };
  Kind kind = Kind::Undefined;
  Range range;  // For Outside.
};

// Not for a proof. Inputs of few bits, chosen in the order of `variables`, at which the ideal is undefined, or well
// beyond the range of a type on the way, or well outside a range.
Search find_short_model(const Chain& chain, const std::vector<NodeId>& variables, const Mishap& mishap,
                        Inquiry& inquiry, double effort);

// For a chain that `is_all_integers`: whether an ideal value can be undefined or outside its `exact_ranges`.
// Impossible proves the root exact. Polynomials that defeat a bit-precise search are easy here.
Search find_misfit_in_reals(const Chain& chain, Inquiry& inquiry, double effort);

}  // namespace tpcheck::solver
