#pragma once

#include <cstdint>

#include "checkers/solver/chain.h"
#include "checkers/solver/outcome.h"

namespace tpcheck::solver {

enum class Fault : uint8_t {
  // Evaluated as the built-in kernels do it, the root is infinite or NaN, or its ideal is undefined. Library functions
  // are only sketched, so Impossible proves nothing.
  NonFinite,
  // A step that the root depends on rounds or wraps.
  Rounds,
  // One does that, or may flush or approximate. Impossible proves that every permitted result is the ideal.
  Inexact,
  // Impossible proves that it is finite too.
  InexactOrInfinite,
};

// Asks about the chain bit for bit: unfused, in f32, to nearest, and with every Convert performed.
Search find_in_circuit(const Chain& chain, Fault fault, double effort);

}  // namespace tpcheck::solver
