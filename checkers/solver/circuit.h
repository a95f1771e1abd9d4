#pragma once

#include <cstdint>

#include "checkers/solver/chain.h"
#include "checkers/solver/outcome.h"

namespace tpcheck::solver {

enum class Fault : uint8_t {
  // The first three evaluate the chain as the built-in kernels do. Library functions are only sketched, so Impossible
  // proves nothing.
  NonFinite,  // The root is infinite or NaN, or its ideal is undefined.
  Overflows,  // It is infinite or NaN, and no division by zero is the cause.
  Outside,    // It is outside a range, or its ideal is undefined.
  // A step that the root depends on rounds or wraps.
  Rounds,
  // One does that, or may flush or approximate. Impossible proves that every permitted result is the ideal.
  Inexact,
  // Impossible proves that it is finite too.
  InexactOrInfinite,
};

// Asks about the chain bit for bit: unfused, in f32, to nearest, and with every Convert performed.
// Only Fault::Outside reads `range`.
Search find_in_circuit(const Chain& chain, Fault fault, Inquiry& inquiry, double effort, Range range = {});

// A larger chain is Unknown.
bool fits_circuit(const Chain& chain);

}  // namespace tpcheck::solver
