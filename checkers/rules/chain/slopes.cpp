// By the mean value theorem, the derivatives over the operands' spans are such slopes. A monotone function stays within
// `results` on the way from a to a'. At a kink, any slope between those of its sides will do.
#include "checkers/rules/chain/slopes.h"

#include "reference/elementwise.h"

namespace tpcheck::rules {
namespace {

using F = op::Function;
using View = reference::RowView<double>;

const Enclosure kZero = point(0);
const Enclosure kOne = point(1);
const Enclosure kEither = between(0.0, 1.0);

Enclosure exp_of(const Enclosure& x) { return reference::exponential<double>(View(&x, 1))[0]; }
Enclosure log_of(const Enclosure& x) { return reference::logarithm<double>(Library::Log, View(&x, 1))[0]; }
Enclosure gate_of(F function, const Enclosure& x) { return reference::gate<double>(function, View(&x, 1))[0]; }
Enclosure wave(Library function, const Enclosure& x) {
  return reference::sine_or_cosine<double>(function, View(&x, 1))[0];
}

// s (1 - s), which is sharp near 0 in this form and near 1 / 2 in the other.
Enclosure logistic_slope(const Enclosure& s) {
  return intersection(s * (kOne - s), point(0.25) - square(s - point(0.5)));
}

// Of x g(x), which is g + x g'. None of the three is steeper than the limits.
Enclosure gated_slope(F function, const Enclosure& x) {
  static const Enclosure kRoot = sqrt(point(8) / reference::pi<double>());
  const Enclosure gate = gate_of(function, x);
  Enclosure rise = function == F::Gelu ? kRoot * point(0.25) * exp_of(square(x) * point(-0.5)) : logistic_slope(gate);
  if (function == F::GeluTanh) rise = rise * kRoot * (kOne + point(3 * 44715) / point(1e6) * square(x));
  return restricted(gate + x * rise, -0.13, 1.13);
}

// A base that may not be positive needs a fixed whole exponent.
Slopes slopes_of_power(const Element& base, const Element& exponent) {
  const Enclosure x = base.span();
  const Enclosure y = exponent.span();
  if (!(x.lo > 0) && !(is_point(y) && y.quantum >= 0)) return {anything(), anything()};
  return {y * reference::power(x, y - kOne), exponent.drift.is_zero() ? kZero : reference::power(x, y) * log_of(x)};
}

Slopes slopes_of_extreme(const Enclosure& x, const Enclosure& y, bool greatest_wins) {
  const bool first_is_greater = least(x) >= greatest(y);
  if (!first_is_greater && !(least(y) >= greatest(x))) return {kEither, kEither};
  return first_is_greater == greatest_wins ? Slopes{kOne, kZero} : Slopes{kZero, kOne};
}

Slopes slopes_of_choice(const Element& condition) {
  if (!may_be_zero(condition.span())) return {kZero, kOne, kZero};
  if (!may_be_nonzero(condition.span())) return {kZero, kZero, kOne};
  return {anything(), kEither, kEither};
}

// Anything, for an operand whose error may make the result jump.
Slopes derivatives(F function, std::span<const Element> operands, const Enclosure& z) {
  const Enclosure x = operands.front().span();
  const Enclosure y = operands.back().span();
  switch (function) {
    case F::Negate: return {-kOne};
    case F::Abs: return {x.lo >= 0 ? kOne : x.hi <= 0 ? -kOne : between(-1.0, 1.0)};
    case F::Sqrt: return {point(0.5) / z};
    case F::Rsqrt: return {point(-0.5) * z * square(z)};
    case F::Exp: return {z};
    case F::Log: return {kOne / x};
    case F::Log2: return {kOne / (x * log_of(point(2)))};
    case F::Tanh: return {kOne - square(z)};
    case F::Sigmoid: return {logistic_slope(z)};
    case F::Erf: return {point(2) / sqrt(reference::pi<double>()) * exp_of(-square(x))};
    case F::Sin: return {wave(Library::Cos, x)};
    case F::Cos: return {-wave(Library::Sin, x)};
    case F::Softplus: return {gate_of(F::Silu, x)};
    case F::Silu:
    case F::Gelu:
    case F::GeluTanh: return {gated_slope(function, x)};
    case F::Add: return {kOne, kOne};
    case F::Subtract: return {kOne, -kOne};
    case F::Multiply: return {y, x};
    case F::Divide: return {kOne / y, -(x / square(y))};
    case F::Power: return slopes_of_power(operands[0], operands[1]);
    case F::Min:
    case F::Max: return slopes_of_extreme(x, y, function == F::Max);
    case F::Where: return slopes_of_choice(operands[0]);
    case F::Not:
    case F::Round:
    case F::Floor:
    case F::Ceil:
    case F::FloorDivide:
    case F::Modulo:
    case F::Less:
    case F::LessEqual:
    case F::Equal:
    case F::NotEqual:
    case F::And:
    case F::Or: return {anything(), anything()};
  }
  TPCHECK_UNREACHABLE();
}

}  // namespace

Enclosure exact_result(const Node& node, std::span<const Element> operands, Enclosure Element::*values) {
  if (std::holds_alternative<op::Convert>(node.operation)) return operands[0].*values;
  std::array<reference::RowView<double>, 3> rows;
  for (size_t i = 0; i < operands.size(); ++i) rows[i] = {&(operands[i].*values), 1};
  return reference::elementwise<double>(node, rows)[0];
}

std::optional<Slopes> slopes_of(const Node& node, std::span<const Element> operands, const Enclosure& results) {
  Slopes slopes = {kZero, kZero, kZero};
  if (std::ranges::all_of(operands, [](const Element& x) { return x.drift.is_zero(); })) return slopes;
  // A branch that is not taken may hold anything. Elsewhere the derivatives are for real numbers.
  const bool chooses = is_function(node, {F::Where});
  const auto is_real = [](const Element& x) { return is_finite(x.span()) && x.error().bounded(); };
  if (!std::ranges::all_of(chooses ? operands.first(1) : operands, is_real)) return std::nullopt;
  const auto* elementwise = std::get_if<op::Elementwise>(&node.operation);
  const Slopes all = elementwise ? derivatives(elementwise->function, operands, results) : Slopes{kOne};
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].drift.is_zero() || (is_point(all[i]) && all[i].lo == 0)) continue;
    if (!is_real(operands[i]) || !is_finite(all[i]) || !has_reals(all[i]) || magnitude(all[i]) == kInfinity)
      return std::nullopt;
    slopes[i] = between(all[i].lo, all[i].hi);
  }
  return slopes;
}

}  // namespace tpcheck::rules
