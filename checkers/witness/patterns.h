#pragma once

#include <array>
#include <string_view>

#include "data/tensor.h"
#include "numeric/random.h"
#include "program/formula.h"

namespace tpcheck {

// Ways to fill a tensor from its range. A row runs along the last axis.
enum class Pattern : uint8_t {
  Moderate,       // About N(0, 1), where the range has room for it.
  SmallIntegers,  // Sums of these are exact, which leaves a kernel no tolerance.
  Uniform,
  OneHot,  // One value in each row, among zeros.
  Ends,    // Each element at one end of the range.
  Highest,
  Offset,  // A large mean with a small spread.
  Spike,   // One element, most often the last, far above the rest of its row.
  ConstantRows,
  Magnitudes,  // Every binade alike.
  Lowest,
  OneSign,
  Zeros,
  Tiny,    // Subnormals and their neighbours.
  Ramp,    // Rising along each row.
  Masked,  // Rows that start with a run at the lowest value, or at -inf if the range has it.
  Sparse,
  Ties,            // Halfway between two integers, or two values of a narrower float.
  NearlyConstant,  // A large value, and a few elements a small step from it.
  Small,           // Below the floors that quantizers put under a scale, and with an f16 scale that is not zero.
  Minute,          // Below the lowest of those floors, and far from subnormal.
  Cancelling,      // Large values and their negatives, and one moderate value that their sum must not lose.
  Limits,          // Beside a value at which some format or function overflows, saturates or runs out of integers.
};

inline constexpr std::array<std::string_view, 23> kPatternNames = {"moderate values",
                                                                   "small integers",
                                                                   "uniform values",
                                                                   "one-hot rows",
                                                                   "range ends",
                                                                   "highest values",
                                                                   "a large mean",
                                                                   "one spike a row",
                                                                   "constant rows",
                                                                   "all magnitudes",
                                                                   "lowest values",
                                                                   "values of one sign",
                                                                   "zeros",
                                                                   "tiny values",
                                                                   "rising rows",
                                                                   "masked rows",
                                                                   "sparse values",
                                                                   "ties",
                                                                   "nearly constant rows",
                                                                   "small values",
                                                                   "minute values",
                                                                   "cancelling values",
                                                                   "values beside a limit"};

// Values of `type` within `range`, whose ends that type holds.
Tensor fill(Pattern pattern, Scalar type, const Shape& shape, Range range, Random random);

// The values that usually share a scale.
inline constexpr int64_t kRunLength = 32;

// Zeros, but for one run in each row: number `first_run` in the first, and the next in each after it.
Tensor fill_one_run_a_row(Scalar type, const Shape& shape, Range range, int64_t first_run, Random random);

}  // namespace tpcheck
