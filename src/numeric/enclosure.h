#pragma once

#include <cstdint>

namespace tpcheck {

// The values that are not real numbers.
enum Special : uint8_t { kNoSpecial = 0, kPlusInfinity = 1, kMinusInfinity = 2, kNotANumber = 4, kAnySpecial = 7 };

inline constexpr int16_t kNoQuantum = -8000;   // Nothing is known.
inline constexpr int16_t kZeroQuantum = 8000;  // Zero is a multiple of everything.

// A set that is certain to hold some value: the real numbers in [lo, hi], none if lo > hi, and the `specials`.
// An infinite end means only that the reals have no known bound on that side.
template <class Real>
struct Interval {
  Real lo;
  Real hi;
  int16_t quantum;   // Each real number in question is a multiple of 2^quantum.
  uint8_t specials;  // A union of Special.
};

using Enclosure = Interval<double>;

}  // namespace tpcheck
