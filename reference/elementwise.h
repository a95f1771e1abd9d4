#pragma once

#include <array>
#include <functional>

#include "core/error.h"
#include "program/program.h"
#include "reference/row.h"

// The ideal of each elementwise function. Where it can, a formula names its operand once, so that a wide operand
// gives the true range.
namespace tpcheck::reference {

template <class Real>
Row<Real> sigmoid(RowView<Real> x) {
  const Interval<Real> one = point<Real>(1);
  return each([&](const auto& e) { return one / (one + e); }, exponential<Real>(each(std::negate<>(), x)));
}

// log(1 + e^x), which is within (0, 1) of max(x, 0) where e^x overflows.
template <class Real>
Row<Real> softplus(RowView<Real> x) {
  const Row<Real> direct = monotone<Real>(Library::Log1p, exponential<Real>(x), -kInfinity, kInfinity);
  return each(
      [](const Interval<Real>& y, const Interval<Real>& argument) {
        const auto ramp = maximum(argument, point<Real>(0));
        const auto gap = between(Real(0), Real(ramp.lo > 700 ? 0x1p-1000 : 1));
        return intersection(y, ramp + gap);
      },
      direct, x);
}

// Between ends less than pi apart lies at most one extremum, where the slope changes its sign.
template <class Real>
Row<Real> sine_or_cosine(Library function, RowView<Real> x) {
  const Row<Real> narrow = each(
      [](const Interval<Real>& angle) {
        return has_reals(angle) && sum_ends(angle.hi, Real(-angle.lo)).up < 3 ? angle : nothing<Real>();
      },
      x);
  const Library slope = function == Library::Sin ? Library::Cos : Library::Sin;
  const Row<Real> turns = at_ends<Real>(slope, narrow, [&](const auto& angle, const auto& at_lo, const auto& at_hi) {
    const bool falls = angle.lo < angle.hi && at_lo.up > 0 && at_hi.down < 0;
    const bool rises = angle.lo < angle.hi && at_lo.down < 0 && at_hi.up > 0;
    const auto extrema = between(Real(rises ? -1 : 1), Real(falls ? 1 : -1));
    return function == Library::Sin ? extrema : -extrema;
  });
  const Row<Real> ends = at_ends<Real>(function, narrow, [](const auto&, const auto& at_lo, const auto& at_hi) {
    return between(std::min(at_lo.down, at_hi.down), std::max(at_lo.up, at_hi.up));
  });
  return each(
      [](const auto& angle, const auto& at_the_ends, const auto& turn) {
        const bool wide = has_reals(angle) && !has_reals(at_the_ends);
        return with_specials(wide ? between(Real(-1), Real(1)) : hull(at_the_ends, turn),
                             angle.specials != kNoSpecial ? kNotANumber : kNoSpecial);
      },
      x, ends, turns);
}

// The factor by which SiLU or a GELU multiplies x.
template <class Real>
Row<Real> gate(op::Function function, RowView<Real> x) {
  if (function == op::Function::Silu) return sigmoid<Real>(x);
  if (function == op::Function::Gelu) {
    const auto half = point<Real>(0.5);
    const auto scale = -sqrt(half);
    const Row<Real> tail = monotone<Real>(Library::Erfc, each([&](const auto& v) { return v * scale; }, x), 2, 0);
    return each([&](const auto& v) { return v * half; }, tail);
  }
  // (1 + tanh z) / 2 is sigmoid(2z).
  const auto linear = sqrt(point<Real>(8) / pi<Real>());
  const auto cubic = linear * point<Real>(44715) / point<Real>(1e6);
  return sigmoid<Real>(each([&](const auto& v) { return v * (linear + cubic * square(v)); }, x));
}

// SiLU and the GELUs fall from 0 to one minimum, and then rise.
struct Valley {
  double from, to, depth;
};

inline Valley valley_of(op::Function function) {
  return function == op::Function::Silu   ? Valley{-1.2785, -1.2784, -0.27846455}
         : function == op::Function::Gelu ? Valley{-0.7518, -0.7517, -0.16997121}
                                          : Valley{-0.7525, -0.7524, -0.17004076};
}

// x times its gate. A wide operand has its range at its ends, and in the valley.
template <class Real>
Row<Real> gated(op::Function function, RowView<Real> x) {
  const Valley valley = valley_of(function);
  Row<Real> result = each(std::multiplies<>(), x, gate<Real>(function, x));
  for (size_t i = 0; i < x.size(); ++i) {
    if (!(x[i].lo < x[i].hi) || sum_ends(x[i].hi, Real(-x[i].lo)).up < 0x1p-16) continue;
    const Row<Real> ends = {x[i].lo == -kInfinity ? point<Real>(0) : between(x[i].lo, x[i].lo),
                            x[i].hi == kInfinity ? point<Real>(0) : between(x[i].hi, x[i].hi)};
    const Row<Real> values = gated<Real>(function, ends);
    Interval<Real> range = hull(values[0], values[1]);
    if (x[i].lo <= valley.to && x[i].hi >= valley.from) range.lo = Real(valley.depth);
    result[i] = restricted(result[i], range.lo, x[i].hi == kInfinity ? x[i].hi : range.hi);
  }
  return result;
}

template <class Real>
Interval<Real> whole_power(const Interval<Real>& base, int64_t exponent) {
  if (exponent < 0) return point<Real>(1) / whole_power(base, -exponent);
  if (exponent == 0) return between(Real(1), Real(1), 0, base.specials & kNotANumber);
  if (exponent == 1) return base;
  if (exponent % 2 == 0) return whole_power(square(base), exponent / 2);
  // An odd power rises, so each sign is taken alone.
  const auto of_positive = [&](const Interval<Real>& x) {
    const auto part = with_specials(restricted(x, 0, kInfinity), kNoSpecial);
    return part * whole_power(square(part), exponent / 2);
  };
  if (base.lo >= 0) return with_specials(of_positive(base), base.specials);
  return with_specials(hull(of_positive(base), -of_positive(-base)), base.specials);
}

// As C's pow: a negative base needs a whole exponent, and 0^0 and 1^inf are 1.
template <class Real>
Interval<Real> power(const Interval<Real>& base, const Interval<Real>& exponent) {
  const Enclosure plain = to_doubles(exponent);
  if (is_point(plain) && plain.quantum >= 0 && std::abs(plain.lo) <= 0x1p62) {
    return whole_power(base, static_cast<int64_t>(plain.lo));
  }
  const auto of_size = [&](const Interval<Real>& size) {
    const Interval<Real> product = logarithm<Real>(Library::Log, Row<Real>{size})[0] * exponent;
    const Interval<Real> defined = with_specials(product, product.specials & ~kNotANumber);
    const Interval<Real> value = exponential<Real>(Row<Real>{defined})[0];
    const bool may_be_one = may_be(product, kNotANumber) && may_be_defined(size) && may_be_defined(exponent);
    return may_be_one ? hull(value, point<Real>(1)) : value;
  };
  Interval<Real> result = of_size(with_specials(restricted(base, 0, kInfinity), base.specials & kPlusInfinity));
  if (may_be_negative(base)) {
    const bool may_be_whole = to_integer(exponent.lo, Direction::Up) <= exponent.hi || exponent.specials != kNoSpecial;
    const Interval<Real> size =
        of_size(with_specials(restricted(-base, 0, kInfinity), (-base).specials & kPlusInfinity));
    if (may_be_whole) result = hull(result, hull(size, -size));
    if (exponent.quantum < 0) result.specials |= kNotANumber;
  }
  return with_specials(result, result.specials | ((base.specials | exponent.specials) & kNotANumber));
}

template <class Real>
Interval<Real> floor_quotient(const Interval<Real>& a, const Interval<Real>& b) {
  const Interval<Real> quotient = to_integer(a / b, Direction::Down);
  return with_specials(quotient, quotient.specials != kNoSpecial ? kNotANumber : kNoSpecial);
}

// Has the sign of b, and is smaller: by at least 1 for integers.
template <class Real>
Interval<Real> remainder(const Interval<Real>& a, const Interval<Real>& b) {
  const Real step(std::min(a.quantum, b.quantum) >= 0 ? 1 : 0);
  return restricted(a - b * floor_quotient(a, b), std::min(sum_ends(b.lo, step).down, Real(0)),
                    std::max(sum_ends(b.hi, Real(-step)).up, Real(0)));
}

template <class Real>
Interval<Real> choice(const Interval<Real>& condition, const Interval<Real>& a, const Interval<Real>& b) {
  const Interval<Real> none = nothing<Real>(condition.specials & kNotANumber);
  return hull(none, hull(may_be_nonzero(condition) ? a : none, may_be_zero(condition) ? b : none));
}

inline bool is_square(const Node& product) { return product.operands[0] == product.operands[1]; }

// For an Elementwise node. The operands have equal lengths; those past the function's own are empty.
template <class Real>
Row<Real> elementwise(const Node& node, const std::array<RowView<Real>, 3>& operands) {
  using F = op::Function;
  const F function = std::get<op::Elementwise>(node.operation).function;
  using Value = const Interval<Real>&;
  const RowView<Real> x = operands[0];
  const RowView<Real> y = operands[1];
  const auto whole = [&](Direction direction) { return each([&](Value a) { return to_integer(a, direction); }, x); };
  switch (function) {
    case F::Negate: return each(std::negate<>(), x);
    case F::Abs: return each([](Value a) { return abs(a); }, x);
    case F::Not: return each(logical_not<Real>, x);
    case F::Round: return whole(Direction::Nearest);
    case F::Floor: return whole(Direction::Down);
    case F::Ceil: return whole(Direction::Up);
    case F::Sqrt: return each([](Value a) { return sqrt(a); }, x);
    case F::Rsqrt: return each([](Value a) { return point<Real>(1) / sqrt(a); }, x);
    case F::Exp: return exponential<Real>(x);
    case F::Log: return logarithm<Real>(Library::Log, x);
    case F::Log2: return logarithm<Real>(Library::Log2, x);
    case F::Tanh: return monotone<Real>(Library::Tanh, x, -1, 1);
    case F::Sigmoid: return sigmoid<Real>(x);
    case F::Erf: return monotone<Real>(Library::Erf, x, -1, 1);
    case F::Sin: return sine_or_cosine<Real>(Library::Sin, x);
    case F::Cos: return sine_or_cosine<Real>(Library::Cos, x);
    case F::Softplus: return softplus<Real>(x);
    case F::Silu:
    case F::Gelu:
    case F::GeluTanh: return gated<Real>(function, x);
    case F::Add: return each(std::plus<>(), x, y);
    case F::Subtract: return each(std::minus<>(), x, y);
    case F::Multiply: return is_square(node) ? each(square<Real>, x) : each(std::multiplies<>(), x, y);
    case F::Divide: return each(std::divides<>(), x, y);
    case F::FloorDivide: return each(floor_quotient<Real>, x, y);
    case F::Modulo: return each(remainder<Real>, x, y);
    case F::Power: return each(power<Real>, x, y);
    case F::Min: return each(minimum<Real>, x, y);
    case F::Max: return each(maximum<Real>, x, y);
    case F::Less: return each([](Value a, Value b) { return less(a, b); }, x, y);
    case F::LessEqual: return each([](Value a, Value b) { return logical_not(less(b, a)); }, x, y);
    case F::Equal: return each([](Value a, Value b) { return equal(a, b); }, x, y);
    case F::NotEqual: return each([](Value a, Value b) { return logical_not(equal(a, b)); }, x, y);
    case F::And:
      return each([](Value a, Value b) { return logical_not(maximum(logical_not(a), logical_not(b))); }, x, y);
    case F::Or:
      return each([](Value a, Value b) { return logical_not(minimum(logical_not(a), logical_not(b))); }, x, y);
    case F::Where: return each(choice<Real>, x, y, operands[2]);
  }
  TPCHECK_UNREACHABLE();
}

}  // namespace tpcheck::reference
