#include "checkers/solver/bits.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/error.h"

namespace tpcheck::solver::bits {
namespace {

using Mode = Rounding::Mode;

constexpr int kPrecision = format_of(Scalar::F32).precision;
constexpr int kLargestQuantum = 100;

z3::sort f32_sort(z3::context& context) { return context.fpa_sort(32 - kPrecision, kPrecision); }

// Calls a function of Z3's C interface, which has the rounding modes that its C++ one lacks.
template <class Make, class... Arguments>
Term call(Make make, z3::context& context, const Arguments&... arguments) {
  Z3_ast ast = make(context, arguments...);
  context.check_error();
  return {context, ast};
}

Term mode(z3::context& context, Direction direction) {
  switch (direction) {
    case Direction::Nearest: return call(Z3_mk_fpa_rne, context);
    case Direction::TowardZero: return call(Z3_mk_fpa_rtz, context);
    case Direction::Down: return call(Z3_mk_fpa_rtn, context);
    case Direction::Up: return call(Z3_mk_fpa_rtp, context);
  }
  TPCHECK_UNREACHABLE();
}

// A result is exact if rounding it up and rounding it down agree.
template <class Make, class... Rest>
Rounded rounded(Make make, const Term& first, const Rest&... rest) {
  const auto in = [&](Direction direction) {
    return call(make, first.ctx(), mode(first.ctx(), direction), first, rest...);
  };
  return {in(Direction::Nearest), !equal(in(Direction::Down), in(Direction::Up))};
}

Rounded exactly(const Term& value) { return {value, value.ctx().bool_val(false)}; }

unsigned width(const Term& a) { return a.get_sort().bv_size(); }

unsigned width_of(int64_t value) { return std::bit_width(static_cast<uint64_t>(value < 0 ? ~value : value)) + 1; }

Term widened(const Term& a, unsigned bits) { return bits > width(a) ? z3::sext(a, bits - width(a)) : a; }

// An integer, with `extra` more bits than the wider of it and `other`.
Term beside(const Term& a, const Term& other, unsigned extra = 0) {
  return widened(a, std::max(width(a), width(other)) + extra);
}

// An end of a range, moved outward to an i64.
int64_t integer_end(double end, Direction outward) {
  return end >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(round_to(end, Scalar::I64, outward));
}

Term clamp(const Term& a, const Term& lo, const Term& hi) {
  return select(less(a, lo), lo, select(less(hi, a), hi, a));
}

// Drops the low bits of a normal number's significand. A carry out of it lands in the exponent, as it should.
Term round_to_precision(const Term& a, int precision, Direction direction) {
  const int dropped = kPrecision - precision;
  Term word = a.mk_to_ieee_bv();
  if (direction == Direction::Nearest) word = word + ((1 << (dropped - 1)) - 1) + (z3::lshr(word, dropped) & 1);
  return (word & -(1 << dropped)).mk_from_ieee_bv(a.get_sort());
}

Term to_narrow_float(const Term& a, const Rounding& rounding) {
  z3::context& context = a.ctx();
  const Format& format = format_of(rounding.type);
  const Direction direction = rounding.mode == Mode::TowardZero ? Direction::TowardZero : Direction::Nearest;
  const Term unbounded = ite(less(abs(a), f32(context, power_of_two(format.min_exponent))),
                             round_to_multiple(a, spacing_exponent(rounding.type, 0), direction),
                             round_to_precision(a, format.precision, direction));
  const Term saturated = clamp(unbounded, f32(context, format.lowest), f32(context, format.highest));
  const Term infinity = ite(less(a, f32(context, 0)), f32(context, -kInfinity), f32(context, kInfinity));
  const Term stops = context.bool_val(rounding.saturate) || equal(saturated, unbounded) ||
                     (context.bool_val(direction == Direction::TowardZero) && is_finite(a));
  return ite(a.mk_is_nan(), a, ite(stops, saturated, format.has_infinity ? infinity : f32(context, kNaN)));
}

Rounded to_float(const Term& a, const Rounding& rounding) {
  z3::context& context = a.ctx();
  Rounded wide = exactly(a);
  if (a.is_bv()) {
    wide = rounded(Z3_mk_fpa_to_fp_signed, widened(a, 32), f32_sort(context));
    if (width(a) <= kPrecision + 1) wide.inexact = context.bool_val(false);
  }
  if (format_of(rounding.type).precision >= kPrecision && !rounding.saturate) return wide;
  const Format& widest = format_of(Scalar::F32);
  const Term value = format_of(rounding.type).precision < kPrecision
                         ? to_narrow_float(wide.value, rounding)
                         : clamp(wide.value, f32(context, widest.lowest), f32(context, widest.highest));
  return {value, wide.inexact || !equal(value, wide.value)};
}

Rounded integer_to_integer(const Term& a, const Rounding& rounding) {
  const Format& format = format_of(rounding.type);
  const unsigned size = 8 * format.bytes;
  const bool is_signed = format.lowest < 0;
  if (is_signed && width(a) <= size) return exactly(a);
  const int64_t highest = rounding.type == Scalar::I64 ? INT64_MAX : static_cast<int64_t>(format.highest);
  const Term saturated = clamp(a, integer(a.ctx(), static_cast<int64_t>(format.lowest)), integer(a.ctx(), highest));
  const Term low = widened(rounding.saturate ? saturated : a, size).extract(size - 1, 0);
  const Term value = is_signed ? low : z3::zext(low, 1);
  return {value, !equal(value, a)};
}

Rounded float_to_integer(const Term& a, const Rounding& rounding) {
  z3::context& context = a.ctx();
  const Format& format = format_of(rounding.type);
  const Direction direction = rounding.mode == Mode::TowardZero ? Direction::TowardZero : Direction::Nearest;
  const double highest = round_to(format.highest, Scalar::F32, Direction::TowardZero);
  // The least i64 is left out: it is at the edge of Z3's conversion.
  const double lowest = rounding.type == Scalar::I64 ? -highest : format.lowest;
  const Term whole = ite(a.mk_is_nan(), f32(context, 0),
                         clamp(round_to_multiple(a, 0, direction), f32(context, lowest), f32(context, highest)));
  const Term wide = call(Z3_mk_fpa_to_sbv, context, mode(context, Direction::TowardZero), whole, 64U);
  return {wide.extract(format.precision, 0), !equal(whole, a)};
}

}  // namespace

Term f32(z3::context& context, double value) {
  const uint64_t word = encode(round_to(value, Scalar::F32), Scalar::F32);
  return context.bv_val(word, 32).mk_from_ieee_bv(f32_sort(context));
}

Term integer(z3::context& context, int64_t value) { return context.bv_val(value, width_of(value)); }

Term indicator(const Term& condition) {
  return select(condition, integer(condition.ctx(), 1), integer(condition.ctx(), 0));
}

Rounded add(const Term& a, const Term& b) {
  return a.is_bv() ? exactly(beside(a, b, 1) + beside(b, a, 1)) : rounded(Z3_mk_fpa_add, a, b);
}

Rounded multiply(const Term& a, const Term& b) {
  if (!a.is_bv()) return rounded(Z3_mk_fpa_mul, a, b);
  return exactly(widened(a, width(a) + width(b)) * widened(b, width(a) + width(b)));
}

Term negate(const Term& a) { return a.is_bv() ? -beside(a, a, 1) : -a; }

Term absolute(const Term& a) { return a.is_bv() ? select(a < 0, negate(a), a) : abs(a); }

Term less(const Term& a, const Term& b) { return a.is_bv() ? beside(a, b) < beside(b, a) : a < b; }

Term equal(const Term& a, const Term& b) { return a.is_bv() ? beside(a, b) == beside(b, a) : z3::fp_eq(a, b); }

Term is_zero(const Term& a) { return a.is_bv() ? a == 0 : a.mk_is_zero(); }

Term select(const Term& condition, const Term& a, const Term& b) {
  return a.is_bv() ? ite(condition, beside(a, b), beside(b, a)) : ite(condition, a, b);
}

Rounded divide(const Term& a, const Term& b) { return rounded(Z3_mk_fpa_div, a, b); }

Rounded square_root(const Term& a) { return rounded(Z3_mk_fpa_sqrt, a); }

Term round_to_multiple(const Term& a, int exponent, Direction direction) {
  // From `big` upward the spacing of f32 is 2^exponent or more, so adding it does the rounding.
  z3::context& context = a.ctx();
  const Term big = f32(context, power_of_two(exponent + kPrecision - 1));
  const Term shift = ite(less(a, f32(context, 0)), -big, big);
  const Term shifted = call(Z3_mk_fpa_add, context, mode(context, direction), a, shift);
  return ite(less(abs(a), big), add(shifted, -shift).value, a);
}

Term modulo(const Term& a, const Term& b) { return z3::smod(beside(a, b), beside(b, a)).extract(width(b) - 1, 0); }

Term floor_divide(const Term& a, const Term& b) {
  const Term truncated = beside(a, b, 1) / beside(b, a, 1);
  const Term rest = z3::srem(beside(a, b, 1), beside(b, a, 1));
  return ite(rest != 0 && (rest < 0) != (b < 0), truncated - 1, truncated);
}

Rounded convert(const Term& a, const Rounding& rounding) {
  if (rounding.type == Scalar::Bool) {
    return {indicator(!is_zero(a)), !is_zero(a) && !equal(a, a.is_bv() ? integer(a.ctx(), 1) : f32(a.ctx(), 1))};
  }
  if (is_float(rounding.type)) return to_float(a, rounding);
  return a.is_bv() ? integer_to_integer(a, rounding) : float_to_integer(a, rounding);
}

Term is_finite(const Term& a) { return a.is_bv() ? a.ctx().bool_val(true) : !a.mk_is_inf() && !a.mk_is_nan(); }

Term is_subnormal(const Term& a) { return a.is_bv() ? a.ctx().bool_val(false) : a.mk_is_subnormal(); }

Term is_within(const Term& a, const Enclosure& range) {
  z3::context& context = a.ctx();
  if (a.is_bv()) {
    return !less(a, integer(context, integer_end(range.lo, Direction::Down))) &&
           !less(integer(context, integer_end(range.hi, Direction::Up)), a);
  }
  const auto permits = [&](Special special) { return context.bool_val((range.specials & special) != 0); };
  const Term infinity = f32(context, kInfinity);
  return (is_finite(a) && a >= f32(context, round_to(range.lo, Scalar::F32, Direction::Down)) &&
          a <= f32(context, round_to(range.hi, Scalar::F32, Direction::Up))) ||
         (permits(kPlusInfinity) && equal(a, infinity)) || (permits(kMinusInfinity) && equal(a, -infinity)) ||
         (permits(kNotANumber) && a.mk_is_nan());
}

Term variable(Query& query, Scalar type, const Enclosure& range) {
  z3::context& context = query.context();
  const Format& format = format_of(type);
  if (!format.is_float) {
    const unsigned size =
        std::max(width_of(integer_end(range.lo, Direction::Down)), width_of(integer_end(range.hi, Direction::Up)));
    Term value = query.variable(context.bv_sort(std::min<unsigned>(size, format.precision + 1)));
    query.assume(is_within(value, range));
    return value;
  }
  // Bits that are known to be zero shrink the circuits that read them.
  const int zeros = std::max(kPrecision - format.precision, 0);
  const Term high = query.variable(context.bv_sort(32 - zeros));
  Term value = (zeros > 0 ? concat(high, context.bv_val(0, zeros)) : high).mk_from_ieee_bv(f32_sort(context));
  query.assume(is_within(value, range));
  const int quantum = std::min(std::max<int>(range.quantum, spacing_exponent(type, 0)), kLargestQuantum);
  if (quantum > spacing_exponent(Scalar::F32, 0) + zeros) {
    query.assume(value.mk_is_nan() || equal(value, round_to_multiple(value, quantum, Direction::TowardZero)));
  }
  return value;
}

}  // namespace tpcheck::solver::bits
