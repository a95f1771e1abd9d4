#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "numeric/enclosure.h"
#include "numeric/format.h"

// Arithmetic on doubles that rounds both ways. The compiler ignores the processor's rounding mode, so each operation
// rounds to nearest and finds the sign of its error exactly. An infinite operand stands for "no bound".
namespace tpcheck {

// The numbers at or next to an exact result on each side.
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

// Below this, the error of a product may itself underflow.
inline constexpr double kLeastWithExactError = 0x1p-960;

// `nearest` is finite and not zero, unless `error`, which has the sign of (exact - nearest), is zero.
inline Ends<double> around(double nearest, double error) {
  const auto bits = std::bit_cast<int64_t>(nearest);
  const int64_t up = (bits >> 63) | 1;
  return {std::bit_cast<double>(bits - (error < 0 ? up : 0)), std::bit_cast<double>(bits + (error > 0 ? up : 0))};
}

// For a result of known sign that overflowed, or whose error is out of reach.
inline Ends<double> loosely_around(double nearest) {
  if (std::signbit(nearest)) return {next_down(nearest), std::min(next_up(nearest), 0.0)};
  return {std::max(next_down(nearest), 0.0), next_up(nearest)};
}

inline bool has_exact_error(double x) { return std::abs(x) >= kLeastWithExactError && std::abs(x) < kInfinity; }

}  // namespace detail

inline Ends<double> sum_ends(double a, double b) {
  const double sum = a + b;
  if (!(std::abs(sum) < 0x1p1023)) return detail::loosely_around(sum);
  const bool a_leads = std::abs(a) >= std::abs(b);
  return detail::around(sum, (a_leads ? b : a) - (sum - (a_leads ? a : b)));  // Dekker's Fast2Sum.
}

inline Ends<double> product_ends(double a, double b) {
  if (a == 0 || b == 0) return {0, 0};
  const double product = a * b;
  if (!detail::has_exact_error(product)) return detail::loosely_around(product);
  return detail::around(product, std::fma(a, b, -product));
}

// For b >= 0, where 0 stands for an arbitrarily small divisor. At most one operand is infinite.
inline Ends<double> quotient_ends(double a, double b) {
  if (a == 0 || b == kInfinity) return {0, 0};
  const double quotient = a / std::abs(b);
  if (!detail::has_exact_error(quotient) || !detail::has_exact_error(a)) return detail::loosely_around(quotient);
  return detail::around(quotient, std::fma(-quotient, b, a));
}

inline Ends<double> root_ends(double a) {
  if (a == 0) return {0, 0};
  const double root = std::sqrt(a);
  if (!detail::has_exact_error(a)) return detail::loosely_around(root);
  return detail::around(root, std::fma(-root, root, a));
}

inline double to_integer(double x, Direction direction) { return round_unbounded(x, Scalar::I64, direction); }

// The exponent of the lowest set bit of a finite number.
inline int16_t quantum_of(double x) {
  if (x == 0) return kZeroQuantum;
  const int zeros = std::countr_zero(std::bit_cast<uint64_t>(x) | uint64_t{1} << 52);
  return static_cast<int16_t>(std::max(exponent_of(x), -1022) - 52 + zeros);
}

}  // namespace tpcheck
