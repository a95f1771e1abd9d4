// Below, u is the unit roundoff of the instruction's type.
#include "checkers/rules/half_functions.h"

#include "checkers/rules/rounding.h"
#include "checkers/rules/softmax.h"
#include "program/approximation.h"

namespace tpcheck::rules {
namespace {

using F = op::Function;
using Of = HalfApproximation::Of;

template <class Use>
void for_each_allowed(const Program& program, Of function, const Use& use) {
  for (const HalfApproximation& form : kHalfApproximations) {
    if (form.function == function && program.allows(form.approximation)) use(form);
  }
}

}  // namespace

// The argument is x log2(e), of which x and the product may each be rounded. The constant errs by less than 0.47u in
// both types. Subnormal results are kept in f16, to within two steps, and flushed in bf16.
HalfExponential::HalfExponential(const Plan& plan) {
  if (!plan.any_kernel()) return;
  for_each_allowed(plan.program, Of::Exp2, [&](const HalfApproximation& form) {
    const Mag of_underflow = max(underflow_error({form.type}) * 4, 2 * kLeastNormal);
    error = max(error, compounded(form.error) + of_underflow * 2);
    slope = max(slope, unit_roundoff({form.type}) * 2.5);
    floor = max(floor, of_underflow);
    if (plan.overflows) highest = std::min(highest, format_of(form.type).highest);
  });
}

// r (e^(error + slope |log r|) - 1) rises with r, but for a dip at r = 1 from a peak beyond e^-1.1.
Outcome HalfExponential::or_half(const Outcome& outcome, const Enclosure& exact) const {
  if (!is_allowed() || !has_reals(exact)) return outcome;
  const auto relative = [&](double r) {
    return expm1(error + slope * std::min(std::abs(std::log(std::max(r, 0.0))), kWidestGap) * kLibraryMargin);
  };
  const Mag at_peak = exact.lo < 1 && exact.hi > 0.33 ? expm1(error + slope * 1.1) : 0;
  const Drift drift = {floor + max(relative(exact.hi) * exact.hi, at_peak), floor,
                       max(relative(exact.lo), relative(exact.hi))};
  Outcome half = limited({widened(exact, drift), drift}, 0, kInfinity);
  if (half.allowed.hi > highest)
    half = {with_specials(half.allowed, exact.specials | kPlusInfinity), Drift::of(kUnbounded)};
  return hull(outcome, half);
}

// The sigmoid s moves by s (1 - s) times the logarithm's error, and |x| s (1 - s) < 0.224. A twentieth more covers the
// higher orders. Where e^-x overflows f16, the result is zero in place of less than 2^-15.
Mag HalfExponential::in_sigmoid() const {
  return is_allowed() ? (error * 0.25 + slope * 0.224) * 1.05 + floor + 0x1p-15 : 0;
}

// It moves by s times the logarithm's error, and |x| s is below max(0.28, softplus(x)).
Drift HalfExponential::in_softplus() const { return Drift::of((error + slope * 0.28) * 1.05 + floor, slope * 1.05); }

// Rounding x moves tanh by u |x| (1 - tanh^2 x) < 0.45u, and by an underflow.
Mag half_tanh_error(const Plan& plan) {
  Mag error;
  for_each_allowed(plan.program, Of::Tanh, [&](const HalfApproximation& form) {
    error = max(error, form.error + unit_roundoff({form.type}) * 0.46 + underflow_error({form.type}));
  });
  return plan.any_kernel() ? error : 0;
}

bool may_use_half_function(const Program& program, const Node& node) {
  const bool has_gate = is_function(node, {F::Sigmoid, F::Silu, F::GeluTanh});
  const bool has_constant_base = is_function(node, {F::Power}) && is_float(node.type) &&
                                 std::holds_alternative<op::Literal>(program.nodes[node.operands[0]].operation);
  bool may = false;
  for_each_allowed(program, Of::Exp2, [&](const auto&) {
    may |= has_gate || has_constant_base || is_function(node, {F::Exp, F::Softplus});
  });
  for_each_allowed(program, Of::Tanh, [&](const auto&) { may |= has_gate || is_function(node, {F::Tanh}); });
  return may;
}

}  // namespace tpcheck::rules
