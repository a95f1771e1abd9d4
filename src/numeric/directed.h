#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "numeric/enclosure.h"
#include "numeric/format.h"

// Arithmetic on doubles that rounds both ways. The compiler ignores the processor's rounding mode, so each operation
// rounds to nearest and then steps outward, unless it is seen to be exact. An infinite operand stands for "no bound".
namespace tpcheck {

// Numbers close to an exact result on each side.
template <class Real>
struct Ends {
  Real down;
  Real up;
};

inline double next_up(double x) {
  if (x == 0) return std::numeric_limits<double>::denorm_min();
  if (x == kInfinity) return x;
  return std::bit_cast<double>(std::bit_cast<int64_t>(x) + (x > 0 ? 1 : -1));
}

inline double next_down(double x) { return -next_up(-x); }

namespace detail {

// `nearest` is finite and not zero, unless `error`, which has the sign of (exact - nearest), is zero.
[[gnu::always_inline]] inline Ends<double> around(double nearest, double error) {
  const auto bits = std::bit_cast<int64_t>(nearest);
  const int64_t up = (bits >> 63) | 1;
  return {std::bit_cast<double>(bits - (up & -static_cast<int64_t>(error < 0))),
          std::bit_cast<double>(bits + (up & -static_cast<int64_t>(error > 0)))};
}

// Knuth's TwoSum, whose steps overflow only if the sum nearly does, or an operand.
[[gnu::always_inline]] inline double error_of_sum(double a, double b) {
  const double from_b = (a + b) - a;
  return (a - ((a + b) - from_b)) + (b - from_b);
}

// For a result of known sign that overflowed, or whose error is out of reach.
[[gnu::cold, gnu::noinline]] inline Ends<double> loosely_around(double nearest) {
  if (std::signbit(nearest)) return {next_down(nearest), std::min(next_up(nearest), 0.0)};
  return {std::max(next_down(nearest), 0.0), next_up(nearest)};
}

// The zeros at the end of the significand.
inline int spare_bits(double x) { return std::countr_zero(std::bit_cast<uint64_t>(x) | uint64_t{1} << 52); }

inline bool bits_fit(double a, double b) {
  return spare_bits(a) + spare_bits(b) >= 53 || std::max(spare_bits(a), spare_bits(b)) == 52;
}

// Neither overflowed, nor near underflow.
inline bool is_ordinary(double x) { return std::abs(x) >= 0x1p-1000 && std::abs(x) < 0x1p1023; }

// A rounded result that is not zero: itself if it is exact, else both its neighbours.
[[gnu::always_inline]] inline Ends<double> beside(double nearest, bool exact) {
  if (!is_ordinary(nearest)) return loosely_around(nearest);
  const auto bits = std::bit_cast<int64_t>(nearest);
  const int64_t step = exact ? 0 : (bits >> 63) | 1;
  return {std::bit_cast<double>(bits - step), std::bit_cast<double>(bits + step)};
}

}  // namespace detail

[[gnu::always_inline]] inline Ends<double> sum_ends(double a, double b) {
  const double sum = a + b;
  if (!(std::abs(sum) < 0x1p1023)) return detail::loosely_around(sum);
  const double error = detail::error_of_sum(a, b);
  return std::isnan(error) ? Ends<double>{next_down(sum), next_up(sum)} : detail::around(sum, error);
}

// A product is exact where its factors' bits fit.
[[gnu::always_inline]] inline Ends<double> product_ends(double a, double b) {
  if (a == 0 || b == 0) return {0, 0};
  return detail::beside(a * b, detail::bits_fit(a, b));
}

// For b >= 0, where 0 stands for an arbitrarily small divisor. At most one operand is infinite.
inline Ends<double> quotient_ends(double a, double b) {
  if (a == 0 || b == kInfinity) return {0, 0};
  const double quotient = a / std::abs(b);
  return detail::beside(quotient, detail::is_ordinary(a) && detail::bits_fit(quotient, b) && quotient * b == a);
}

inline Ends<double> root_ends(double a) {
  if (a == 0) return {0, 0};
  const double root = std::sqrt(a);
  return detail::beside(root, detail::is_ordinary(a) && detail::bits_fit(root, root) && root * root == a);
}

inline double to_integer(double x, Direction direction) { return round_unbounded(x, Scalar::I64, direction); }

// The exponent of the lowest set bit of a finite number.
[[gnu::always_inline]] inline int16_t quantum_of(double x) {
  if (x == 0) return kZeroQuantum;
  return static_cast<int16_t>(std::max(exponent_of(x), -1022) - 52 + detail::spare_bits(x));
}

}  // namespace tpcheck
