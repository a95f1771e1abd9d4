#pragma once

#include <algorithm>
#include <limits>
#include <type_traits>

#include "numeric/directed.h"
#include "numeric/enclosure.h"

// Arithmetic on intervals, for doubles and for BigFloat. A result holds the operation's value for every choice of
// values from the operands. Zero has no sign, so 1 / 0 is +inf; an undefined result is NaN.
namespace tpcheck {

namespace detail {
// Beyond the exponents of a double, sums of quanta would no longer be sure to stay on the safe side.
inline constexpr int kLeastQuantum = -2200;
// The relative width up to which operands are plain.
inline constexpr double kPlainWidth = 0x1p-20;
}  // namespace detail

template <class Real = double>
Interval<Real> nothing(uint8_t specials = kNoSpecial) {
  return {Real(kInfinity), Real(-kInfinity), kZeroQuantum, specials};
}

template <class Real = double>
Interval<Real> anything(uint8_t specials = kAnySpecial) {
  return {Real(-kInfinity), Real(kInfinity), kNoQuantum, specials};
}

template <class Real>
[[gnu::always_inline]] inline Interval<Real> between(Real lo, Real hi, int quantum = kNoQuantum,
                                                     uint8_t specials = kNoSpecial) {
  if (!(lo <= hi)) return nothing<Real>(specials);
  if constexpr (std::is_same_v<Real, double>) {
    if (lo == hi) quantum = quantum_of(lo);
  }
  if (quantum < detail::kLeastQuantum) quantum = kNoQuantum;
  return {std::move(lo), std::move(hi), static_cast<int16_t>(std::min<int>(quantum, kZeroQuantum)), specials};
}

template <class Real = double>
[[gnu::always_inline]] inline Interval<Real> point(double value) {
  if (std::abs(value) < kInfinity) return {Real(value), Real(value), quantum_of(value), kNoSpecial};
  return nothing<Real>(value > 0 ? kPlusInfinity : value < 0 ? kMinusInfinity : kNotANumber);
}

template <class Real>
bool has_reals(const Interval<Real>& x) {
  return x.lo <= x.hi;
}

template <class Real>
bool may_be(const Interval<Real>& x, uint8_t specials) {
  return (x.specials & specials) != 0;
}

template <class Real>
bool is_finite(const Interval<Real>& x) {
  return x.specials == kNoSpecial;
}

// One real number, and nothing else.
template <class Real>
bool is_point(const Interval<Real>& x) {
  return x.lo == x.hi && x.specials == kNoSpecial;
}

// Has a real or infinite member.
template <class Real>
bool may_be_defined(const Interval<Real>& x) {
  return has_reals(x) || may_be(x, kPlusInfinity | kMinusInfinity);
}

template <class Real>
bool may_be_zero(const Interval<Real>& x) {
  return x.lo <= 0 && x.hi >= 0;
}

template <class Real>
bool may_be_positive(const Interval<Real>& x) {
  return x.hi > 0 || may_be(x, kPlusInfinity);
}

template <class Real>
bool may_be_negative(const Interval<Real>& x) {
  return x.lo < 0 || may_be(x, kMinusInfinity);
}

template <class Real>
bool may_be_nonzero(const Interval<Real>& x) {
  return may_be_positive(x) || may_be_negative(x);
}

// The ends with the infinite members counted.
template <class Real>
Real least(const Interval<Real>& x) {
  return may_be(x, kMinusInfinity) ? Real(-kInfinity) : x.lo;
}

template <class Real>
Real greatest(const Interval<Real>& x) {
  return may_be(x, kPlusInfinity) ? Real(kInfinity) : x.hi;
}

// The greatest and least magnitudes of the real members; 0 and infinity where there are none.
inline double magnitude(const Enclosure& x) { return std::max({-x.lo, x.hi, 0.0}); }
inline double mignitude(const Enclosure& x) { return std::max({x.lo, -x.hi, 0.0}); }

template <class Real>
Interval<Real> with_specials(Interval<Real> x, int specials) {
  x.specials = static_cast<uint8_t>(specials);
  return x;
}

template <class Real>
Interval<Real> hull(const Interval<Real>& a, const Interval<Real>& b) {
  return {std::min(a.lo, b.lo), std::max(a.hi, b.hi), std::min(a.quantum, b.quantum),
          static_cast<uint8_t>(a.specials | b.specials)};
}

template <class Real>
Interval<Real> intersection(const Interval<Real>& a, const Interval<Real>& b) {
  return between(std::max(a.lo, b.lo), std::min(a.hi, b.hi), std::max(a.quantum, b.quantum), a.specials & b.specials);
}

template <class Real>
bool overlap(const Interval<Real>& a, const Interval<Real>& b) {
  return may_be(a, b.specials) || std::max(a.lo, b.lo) <= std::min(a.hi, b.hi);
}

// Drops the real members outside [lo, hi].
template <class Real>
Interval<Real> restricted(const Interval<Real>& x, const std::type_identity_t<Real>& lo,
                          const std::type_identity_t<Real>& hi) {
  return between(std::max(x.lo, lo), std::min(x.hi, hi), x.quantum, x.specials);
}

namespace detail {

inline uint8_t specials_of(bool plus_infinity, bool minus_infinity, bool nan) {
  return (plus_infinity ? kPlusInfinity : 0) | (minus_infinity ? kMinusInfinity : 0) | (nan ? kNotANumber : 0);
}

// An infinite member of `a`, times a number of the given possible signs.
template <class Real>
uint8_t scaled_infinities(const Interval<Real>& a, bool positive, bool negative) {
  const bool plus = may_be(a, kPlusInfinity);
  const bool minus = may_be(a, kMinusInfinity);
  return specials_of((plus && positive) || (minus && negative), (plus && negative) || (minus && positive), false);
}

template <class Real>
[[gnu::always_inline]] inline Ends<Real> including(const Ends<Real>& a, const Ends<Real>& b) {
  return {std::min(a.down, b.down), std::max(a.up, b.up)};
}

// The common case in a chain of inexact operations, free of branches on signs: finite operands, one of them already
// inexact, so that nothing is lost by moving both ends out by an ulp.
[[gnu::always_inline]] inline bool are_plain(const Enclosure& a, const Enclosure& b) {
  return (a.specials | b.specials) == kNoSpecial && std::min(a.quantum, b.quantum) == kNoQuantum &&
         (a.hi - a.lo) + (b.hi - b.lo) <= kPlainWidth * (std::abs(a.lo) + std::abs(b.lo)) &&
         std::abs(a.lo) + std::abs(b.lo) < kInfinity;
}

// The hull of four rounded results. Empty if they are too near overflow or underflow.
[[gnu::always_inline]] inline Enclosure around_corners(double p, double q, double r, double s) {
  const double lo = std::min(std::min(p, q), std::min(r, s));
  const double hi = std::max(std::max(p, q), std::max(r, s));
  if (!is_ordinary(lo) || !is_ordinary(hi)) return nothing();
  return {lo - std::abs(lo) * 0x1p-52, hi + std::abs(hi) * 0x1p-52, kNoQuantum, kNoSpecial};
}

// The reals of `a` over the positive numbers in [lo, hi].
template <class Real>
Interval<Real> over_positive(const Interval<Real>& a, const Real& lo, const Real& hi) {
  if (a.lo == a.hi && lo == hi) {
    const auto ends = quotient_ends(a.lo, lo);
    return between(ends.down, ends.up);
  }
  return between(quotient_ends(a.lo, a.lo >= 0 ? hi : lo).down, quotient_ends(a.hi, a.hi >= 0 ? lo : hi).up);
}

}  // namespace detail

// A lower bound on the magnitude of the members that are not zero.
template <class Real>
Real least_nonzero(const Interval<Real>& x) {
  const Real step(power_of_two(std::min<int>(x.quantum, 1023)));
  return std::max({x.lo, Real(-x.hi), step});
}

template <class Real>
[[gnu::always_inline]] inline Interval<Real> operator-(const Interval<Real>& x) {
  if (x.specials == kNoSpecial) return {-x.hi, -x.lo, x.quantum, kNoSpecial};
  return {-x.hi, -x.lo, x.quantum,
          detail::specials_of(may_be(x, kMinusInfinity), may_be(x, kPlusInfinity), may_be(x, kNotANumber))};
}

namespace detail {

template <class Real>
[[gnu::noinline]] uint8_t specials_of_sum(const Interval<Real>& a, const Interval<Real>& b) {
  const auto survives = [&](Special infinity) {
    return (may_be(a, infinity) && (has_reals(b) || may_be(b, infinity))) || (may_be(b, infinity) && has_reals(a));
  };
  const bool undefined = may_be(a, kNotANumber) || may_be(b, kNotANumber) || may_be(a, (-b).specials);
  return specials_of(survives(kPlusInfinity), survives(kMinusInfinity), undefined);
}

}  // namespace detail

template <class Real>
[[gnu::always_inline]] inline Interval<Real> operator+(const Interval<Real>& a, const Interval<Real>& b) {
  const uint8_t specials = (a.specials | b.specials) == kNoSpecial ? 0 : detail::specials_of_sum(a, b);
  if (!has_reals(a) || !has_reals(b)) return nothing<Real>(specials);
  return between(sum_ends(a.lo, b.lo).down, sum_ends(a.hi, b.hi).up, std::min(a.quantum, b.quantum), specials);
}

template <class Real>
[[gnu::always_inline]] inline Interval<Real> operator-(const Interval<Real>& a, const Interval<Real>& b) {
  return a + -b;
}

template <class Real>
Interval<Real> general_product(const Interval<Real>& a, const Interval<Real>& b) {
  uint8_t specials = kNoSpecial;
  if ((a.specials | b.specials) != kNoSpecial) {
    const auto from = [](const Interval<Real>& x, const Interval<Real>& y) {
      const bool undefined = may_be(x, kNotANumber) || (x.specials != kNoSpecial && may_be_zero(y));
      return detail::scaled_infinities(x, may_be_positive(y), may_be_negative(y)) | (undefined ? kNotANumber : 0);
    };
    specials = from(a, b) | from(b, a);
  }
  if (!has_reals(a) || !has_reals(b)) return nothing<Real>(specials);
  auto ends = product_ends(a.lo, b.lo);
  if (a.lo != a.hi) ends = detail::including(ends, product_ends(a.hi, b.lo));
  if (b.lo != b.hi) ends = detail::including(ends, product_ends(a.lo, b.hi));
  if (a.lo != a.hi && b.lo != b.hi) ends = detail::including(ends, product_ends(a.hi, b.hi));
  const bool known = a.quantum != kNoQuantum && b.quantum != kNoQuantum;
  return between(ends.down, ends.up, known ? a.quantum + b.quantum : kNoQuantum, specials);
}

template <class Real>
Interval<Real> general_quotient(const Interval<Real>& a, const Interval<Real>& b) {
  Interval<Real> result = nothing<Real>();
  if (has_reals(a)) {
    if (b.hi > 0) result = detail::over_positive(a, std::min(least_nonzero(b), b.hi), b.hi);
    if (b.lo < 0)
      result = hull(result, detail::over_positive(-a, std::min(least_nonzero(b), Real(-b.lo)), Real(-b.lo)));
    if constexpr (std::is_same_v<Real, double>) {
      const bool by_power_of_two = b.lo == b.hi && b.lo != 0 && std::abs(b.lo) == power_of_two(b.quantum);
      if (by_power_of_two && a.quantum != kNoQuantum) result = between(result.lo, result.hi, a.quantum - b.quantum);
    }
    if (may_be(b, kPlusInfinity | kMinusInfinity)) result = hull(result, point<Real>(0));
  }
  if (may_be_zero(b)) result.specials |= detail::specials_of(may_be_positive(a), may_be_negative(a), may_be_zero(a));
  if ((a.specials | b.specials) != kNoSpecial) {
    result.specials |= detail::scaled_infinities(a, b.hi > 0, b.lo < 0) | ((a.specials | b.specials) & kNotANumber);
    if (a.specials != kNoSpecial && b.specials != kNoSpecial) result.specials |= kNotANumber;
  }
  return result;
}

template <class Real>
[[gnu::always_inline]] inline Interval<Real> operator*(const Interval<Real>& a, const Interval<Real>& b) {
  if constexpr (std::is_same_v<Real, double>) {
    if (detail::are_plain(a, b)) {
      const Enclosure result = detail::around_corners(a.lo * b.lo, a.lo * b.hi, a.hi * b.lo, a.hi * b.hi);
      if (has_reals(result)) return result;
    }
  }
  return general_product(a, b);
}

template <class Real>
[[gnu::always_inline]] inline Interval<Real> operator/(const Interval<Real>& a, const Interval<Real>& b) {
  if constexpr (std::is_same_v<Real, double>) {
    if (detail::are_plain(a, b) && b.lo * b.hi > 0) {
      const Enclosure result = detail::around_corners(a.lo / b.lo, a.lo / b.hi, a.hi / b.lo, a.hi / b.hi);
      if (has_reals(result)) return result;
    }
  }
  return general_quotient(a, b);
}

template <class Real>
Interval<Real> abs(const Interval<Real>& x) {
  const uint8_t specials = detail::scaled_infinities(x, true, true) & kPlusInfinity;
  return between(std::max({x.lo, Real(-x.hi), Real(0)}), std::max(Real(-x.lo), x.hi), x.quantum,
                 specials | (x.specials & kNotANumber));
}

template <class Real>
Interval<Real> square(const Interval<Real>& x) {
  Interval<Real> size = abs(x);
  if (!has_reals(size)) return size;
  return between(product_ends(size.lo, size.lo).down, product_ends(size.hi, size.hi).up, 2 * size.quantum,
                 size.specials);
}

template <class Real>
Interval<Real> sqrt(const Interval<Real>& x) {
  const uint8_t specials = (x.specials & ~kMinusInfinity) | (may_be_negative(x) ? kNotANumber : 0);
  if (x.hi < 0) return nothing<Real>(specials);
  return between(root_ends(std::max(x.lo, Real(0))).down, root_ends(x.hi).up, kNoQuantum, specials);
}

template <class Real>
Interval<Real> maximum(const Interval<Real>& a, const Interval<Real>& b) {
  Interval<Real> result = nothing<Real>();
  if (has_reals(a) && has_reals(b)) {
    result = between(std::max(a.lo, b.lo), std::max(a.hi, b.hi), std::min(a.quantum, b.quantum));
  }
  if (may_be(a, kMinusInfinity)) result = hull(result, b);
  if (may_be(b, kMinusInfinity)) result = hull(result, a);
  const uint8_t either = a.specials | b.specials;
  const bool defined = may_be_defined(a) && may_be_defined(b);
  return with_specials(result, (either & kNotANumber) | (defined ? either & kPlusInfinity : 0) |
                                   (a.specials & b.specials & kMinusInfinity));
}

template <class Real>
Interval<Real> minimum(const Interval<Real>& a, const Interval<Real>& b) {
  return -maximum(-a, -b);
}

template <class Real>
Interval<Real> to_integer(const Interval<Real>& x, Direction direction) {
  return between(to_integer(x.lo, direction), to_integer(x.hi, direction), std::max<int>(x.quantum, 0), x.specials);
}

// 0, 1, both or neither.
template <class Real>
Interval<Real> truth(bool may_be_false, bool may_be_true, int specials) {
  return between(Real(may_be_false ? 0 : 1), Real(may_be_true ? 1 : 0), 0, specials & kNotANumber);
}

template <class Real>
Interval<Real> less(const Interval<Real>& a, const Interval<Real>& b) {
  const bool defined = may_be_defined(a) && may_be_defined(b);
  return truth<Real>(defined && greatest(a) >= least(b), defined && least(a) < greatest(b), a.specials | b.specials);
}

template <class Real>
Interval<Real> equal(const Interval<Real>& a, const Interval<Real>& b) {
  const bool defined = may_be_defined(a) && may_be_defined(b);
  const bool may_differ = least(a) < greatest(b) || least(b) < greatest(a);
  return truth<Real>(defined && may_differ, overlap(with_specials(a, a.specials & ~kNotANumber), b),
                     a.specials | b.specials);
}

template <class Real>
Interval<Real> logical_not(const Interval<Real>& x) {
  return truth<Real>(may_be_nonzero(x), may_be_zero(x), x.specials);
}

}  // namespace tpcheck
