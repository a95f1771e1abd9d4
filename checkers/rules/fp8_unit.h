#pragma once

#include <optional>

#include "checkers/rules/families.h"

// What `acc = tensor_core` adds to a sum: the truncations of the fp8 unit's own accumulator.
namespace tpcheck::rules {

struct Terms;

// Whether some operation of the program may use it.
bool uses_fp8_unit(const Plan& plan);

struct Fp8Unit {
  // For a sum of this length. None unless it is declared, and the kernels are a user's.
  static std::optional<Fp8Unit> of(const op::Accumulation& accumulation, int64_t length, const Plan& plan);
  // The same where each term is a product of one value from each of the step's first `factors` operands.
  static std::optional<Fp8Unit> of(const op::Accumulation& accumulation, int64_t length, const Step& step, int factors);

  // Whether it loses nothing of such terms.
  bool holds(const Terms& terms) const;
  // The relative part is of the sum of the terms' magnitudes. They include a starting value of at most the magnitude
  // `start`; the others are at most `largest`.
  Drift error(const Terms& terms, Mag largest, Mag start = 0) const;

  int64_t length = 0;
  int64_t chunk = 0;
  Mag hidden = kUnbounded;   // The size that it may take a product to have, where a factor is subnormal.
  bool is_rescaled = false;  // The running sum may be multiplied between instructions.
};

}  // namespace tpcheck::rules
