// How each elementwise function carries its operands' errors. Below, a is an operand's ideal, a' its computed value,
// and e, f and r the absolute, floor and relative parts of its drift.
#include "checkers/rules/accuracy.h"
#include "checkers/rules/element.h"
#include "checkers/rules/relations.h"
#include "core/error.h"

namespace tpcheck::rules {
namespace {

using F = op::Function;

// Bounds |a' - a| / |a|.
Mag relative_error(const Element& a) {
  return min(a.error() / mignitude(a.ideal), a.drift.relative + a.drift.floor / mignitude(a.ideal));
}

// Whether a' has the sign of a, and is zero only with it.
bool keeps_sign(const Element& a) {
  return a.drift.is_zero() || !may_be_zero(a.span()) || (a.drift.floor == 0 && a.drift.relative < 1);
}

// Errors add; relative ones survive only where nothing cancels.
Drift of_sum(const Element& a, const Element& b, bool subtracts) {
  const Enclosure other = subtracts ? -b.ideal : b.ideal;
  const Mag error = a.error() + b.error();
  const bool one_sign = (a.ideal.lo >= 0 && other.lo >= 0) || (a.ideal.hi <= 0 && other.hi <= 0);
  if (one_sign) return {error, a.drift.floor + b.drift.floor, max(a.drift.relative, b.drift.relative)};
  // Otherwise |a| <= |a + b| + |b|, for whichever operand makes that the better bound.
  const auto leaning_on = [&](const Element& x, const Element& y) {
    return Drift{error, x.drift.floor + x.drift.relative * magnitude(y.ideal) + y.error(), x.drift.relative};
  };
  const Drift first = leaning_on(a, b);
  const Drift second = leaning_on(b, a);
  return first.floor <= second.floor ? first : second;
}

// a'b' - ab = (a' - a) b' + a (b' - b), and |b'| <= (1 + rb) |b| + fb.
Drift of_product(const Element& a, const Element& b) {
  const Mag size_a = magnitude(a.ideal);
  const Mag size_b = magnitude(b.computed);
  return {a.error() * size_b + size_a * b.error(),
          a.drift.floor * size_b + b.drift.floor * size_a * (1 + a.drift.relative),
          a.drift.relative + b.drift.relative + a.drift.relative * b.drift.relative};
}

// a'/b' - a/b = ((a' - a) - (a/b) (b' - b)) / b', and |b'| >= (1 - p) |b| for b's relative error p.
Drift of_quotient(const Element& a, const Element& b, const Enclosure& ideal) {
  const double divisor = mignitude(b.computed);
  const Mag p = relative_error(b);
  return {(a.error() + Mag(magnitude(ideal)) * b.error()) / divisor, a.drift.floor / divisor,
          (a.drift.relative + p) / excess(1, p)};
}

// |sqrt a' - sqrt a| = |a' - a| / (sqrt a' + sqrt a), and is at most sqrt |a' - a|.
Drift of_root(const Element& a) {
  const double roots = sum_ends(lower_root(a.ideal.lo), lower_root(a.computed.lo)).down;
  const Mag r = a.drift.relative;
  const Mag absolute = min(a.error() / roots, sqrt(a.error()));
  if (!(r < 1)) return Drift::of(absolute);
  // a' is within f of some a'' that is within r a of a, and no lower than (1 - r) a.
  const double lowest = lower_root(product_ends(excess(1, r), std::max(a.ideal.lo, 0.0)).down);
  const Mag floor = min(a.drift.floor / sum_ends(lowest, lower_root(a.computed.lo)).down, sqrt(a.drift.floor));
  return {absolute, floor, r / sum_ends(1, lower_root(excess(1, r))).down};
}

// e^a' = e^a e^(a' - a). For a <= 0, the relative part r |a| e^a of the error is at most r / e, whatever the range.
Drift of_exponential(const Element& a, const Enclosure& ideal) {
  const Mag relative = expm1(a.error());
  if (a.ideal.hi > 0) return Drift::of(0, relative);
  return {(a.drift.floor * magnitude(ideal) + a.drift.relative * kInverseOfE) * (1 + relative), 0, relative};
}

// x'^y' = x^y exp(y' log(x'/x) + (y' - y) log x). An exact exponent k >= 1 also has the slope k |x|^(k - 1).
Drift of_power(const Element& x, const Element& y) {
  const auto log_size = [](double value) { return Mag(std::abs(std::log(value))) * kLibraryMargin; };
  if (!y.drift.is_zero() && !(x.ideal.lo > 0)) return Drift::of(kUnbounded);
  const Mag shift = y.drift.is_zero() ? 0 : y.error() * max(log_size(x.ideal.lo), log_size(x.ideal.hi));
  Drift drift = Drift::of(0, expm1(Mag(magnitude(y.computed)) * compounded(relative_error(x)) + shift));
  if (const double k = y.ideal.lo; y.drift.is_zero() && is_point(y.ideal) && k >= 1) {
    const Mag slope = Mag(std::pow(magnitude(x.span()), k - 1)) * kLibraryMargin * k + 0x1p-1000;
    // As for the root, x' is within f of a value that is within r x of x, and both lie in the span.
    const Drift steep = {slope * x.error(), slope * x.drift.floor, expm1(x.drift.relative * k)};
    if (!drift.relative.bounded() || steep.floor < steep.absolute)
      return x.drift.relative < 1 ? steep : Drift::of(steep.absolute);
    drift.absolute = steep.absolute;
  }
  return drift;
}

// tanh and erf are odd and concave for x > 0, so |g(x (1 +- r)) - g(x)| <= r |g(x)|.
Drift of_concave(const Element& a, Mag slope) {
  if (!(a.drift.relative <= 1)) return Drift::of(slope * a.error());
  return {slope * a.error(), slope * a.drift.floor, a.drift.relative};
}

// The logarithms of sigmoid and softplus have slopes of at most 1.
Drift of_soft(const Element& a, Mag slope) { return {slope * a.error(), 0, expm1(a.error())}; }

// Where the order is certain, only the winner's error counts.
Drift of_extreme(const Element& a, const Element& b, bool greatest_wins) {
  if (least(a.span()) >= greatest(b.span())) return greatest_wins ? a.drift : b.drift;
  if (least(b.span()) >= greatest(a.span())) return greatest_wins ? b.drift : a.drift;
  return of_selection(hull(a.drift, b.drift));
}

// The wrong branch is a `jump` away from the right one, and then has its own error.
Drift of_choice(const Element& condition, const Element& a, const Element& b, Mag jump) {
  const Enclosure truth = condition.span();
  if (!may_be_zero(truth)) return a.drift;
  if (!may_be_nonzero(truth)) return b.drift;
  return then(Drift::of(condition.drift.is_zero() ? 0 : jump), hull(a.drift, b.drift));
}

// The derivations are for real numbers. What meets an infinity, or a zero divisor, must keep its sign to give the
// ideal's infinity. A power also jumps where an infinite exponent meets 1, or an infinite or zero base meets 0.
bool may_miss_infinity(F function, const Element& a, const Element& b) {
  const bool turns_first = !is_finite(a.span()) && !keeps_sign(b);
  if (function == F::Multiply) return turns_first || (!is_finite(b.span()) && !keeps_sign(a));
  if (function == F::Divide) return turns_first || (may_be_zero(b.span()) && !(keeps_sign(a) && keeps_sign(b)));
  if (function != F::Power) return false;
  return !is_finite(b.span()) || turns_first || (b.span().lo < 0 && !keeps_sign(a));
}

// Where a rule gives no bound, the caller falls back on the distance between the two ranges.
Drift carried_by(F function, const Enclosure& ideal, const Element& a, const Element& b) {
  if (a.drift.is_zero() && b.drift.is_zero()) return {};
  if (!a.error().bounded() || !b.error().bounded() || may_miss_infinity(function, a, b)) return Drift::of(kUnbounded);
  switch (function) {
    case F::Negate:
    case F::Abs: return a.drift;
    case F::Round:
    case F::Floor:
    case F::Ceil: return Drift::of(Mag(std::floor(a.error().value)) + 1);
    case F::Sqrt: return of_root(a);
    // (1 - p)^-1/2 - 1 <= p / (2 (1 - p))
    case F::Rsqrt: return Drift::of(0, compounded(relative_error(a)) * 0.5);
    case F::Exp: return of_exponential(a, ideal);
    case F::Log: return Drift::of(compounded(relative_error(a)));
    case F::Log2: return Drift::of(compounded(relative_error(a)) * 1.4427);
    case F::Tanh: return of_concave(a, 1);
    case F::Erf: return of_concave(a, 1.1284);
    case F::Sigmoid: return of_soft(a, 0.25);
    case F::Softplus: return of_soft(a, 1);
    // The greatest slopes.
    case F::Sin:
    case F::Cos: return Drift::of(a.error());
    case F::Silu: return Drift::of(a.error() * 1.1);
    case F::Gelu:
    case F::GeluTanh: return Drift::of(a.error() * 1.13);
    case F::Add:
    case F::Subtract: return of_sum(a, b, function == F::Subtract);
    case F::Multiply: return of_product(a, b);
    case F::Divide: return of_quotient(a, b, ideal);
    case F::Power: return of_power(a, b);
    case F::Min:
    case F::Max: return of_extreme(a, b, function == F::Max);
    case F::FloorDivide:
    case F::Modulo:
    case F::Not:
    case F::Less:
    case F::LessEqual:
    case F::Equal:
    case F::NotEqual:
    case F::And:
    case F::Or:
    case F::Where: return Drift::of(kUnbounded);
  }
  TPCHECK_UNREACHABLE();
}

}  // namespace

Drift carried_error(const Enclosure& ideal, std::span<const Element> operands, const Step& step) {
  const F function = std::get<op::Elementwise>(step.node.operation).function;
  if (function != F::Where) return carried_by(function, ideal, operands.front(), operands.back());
  const Mag jump = operands[0].drift.is_zero() ? 0 : jump_at_threshold(step, operands[1].error(), operands[2].error());
  return of_choice(operands[0], operands[1], operands[2], jump);
}

Grid<Drift> carried(const op::Elementwise& operation, const Step& step) {
  const auto operand = [&](size_t index) {
    const Bound& bound = step.operands[index];
    const auto join = [](const Enclosure& ideal, const Enclosure& computed, const Drift& drift) {
      return Element{ideal, computed, drift};
    };
    return map_cells(bound.computed.extents(), join, bound.ideal, bound.computed, bound.drift);
  };
  const Grid<Element> first = operand(0);
  const Grid<Element> second = step.operands.size() > 1 ? operand(1) : first;
  if (operation.function == F::Where) {
    const auto error_of = [&](int index) { return hull_of(step.operands[index].drift.cells()).absolute; };
    const Mag jump = jump_at_threshold(step, error_of(1), error_of(2));
    const auto choose = [&](const Element& condition, const Element& a, const Element& b) {
      return of_choice(condition, a, b, jump);
    };
    return map_cells(step.extents, choose, first, second, operand(2));
  }
  const auto one = [&](const Enclosure& ideal, const Element& a, const Element& b) {
    return carried_by(operation.function, ideal, a, b);
  };
  return map_cells(step.extents, one, step.ideal, first, second);
}

}  // namespace tpcheck::rules
