// What each elementwise function may return. Below, u is kHalfUlp and U is kUlp.
#include "checkers/rules/accuracy.h"
#include "checkers/rules/element.h"
#include "checkers/rules/half_functions.h"
#include "checkers/rules/plain.h"
#include "checkers/rules/plain_outcomes.h"
#include "checkers/rules/rounding.h"

namespace tpcheck::rules {
namespace {

using F = op::Function;

// The built-in kernels divide and take roots correctly rounded, and call the accurate functions, under either `math`.
bool approximates(const Plan& plan) { return plan.any_kernel() && plan.fast(); }

// The computed zero may be -0, which turns the sign of an infinite result.
Outcome at_signed_zero(Outcome outcome) {
  if (!may_be(outcome.allowed, kPlusInfinity | kMinusInfinity)) return outcome;
  return {with_specials(outcome.allowed, outcome.allowed.specials | kPlusInfinity | kMinusInfinity),
          Drift::of(kUnbounded)};
}

// Scaling by a power of two commutes with rounding, so the operation that made the other operand has already counted
// rounding the result to f32. Only an underflow on either side is new.
Outcome scaling_or_rounding(const Enclosure& exact, const Enclosure& x, const Enclosure& y, const Step& step) {
  const auto is_scale = [&](int side) {
    return step.operand_facts(side).bits == 1 && !step.operand_facts(1 - side).wide;
  };
  const bool by_first = is_scale(0) && is_function(step.node, {F::Multiply});
  if (!by_first && !is_scale(1)) return in_f32_or_better(exact, step.plan, step.facts().bits);
  Outcome outcome = in_f32_or_better(exact, step.plan, step.operand_facts(by_first ? 1 : 0).bits);
  if (!outcome.drift.absolute.bounded()) return outcome;
  const Mag scale = by_first                                ? magnitude(x)
                    : is_function(step.node, {F::Multiply}) ? magnitude(y)
                                                            : Mag(1) / mignitude(y);
  const Mag lost = step.plan.fast() ? kLeastNormal : underflow_error({});
  const Mag floor =
      (may_be_subnormal(exact) ? lost : 0) + (may_be_subnormal(by_first ? y : x) ? underflow_error({}) * scale : 0);
  if (floor < outcome.drift.absolute) outcome.drift = Drift::of(floor);
  return outcome;
}

// Fast division multiplies by a reciprocal, which is subnormal or zero for a divisor above 2^126. An infinity times
// that zero is NaN.
Outcome fast_quotient(const Enclosure& exact, const Enclosure& a, const Enclosure& b, const Plan& plan) {
  const Outcome outcome = approximately_with_sign(exact, kFastDivisionError, plan);
  if (magnitude(b) <= 0x1p126) return outcome;
  if (a.specials != kNoSpecial) return unrestricted();
  const Drift loss = Drift::of(min(magnitude(exact), Mag(magnitude(a)) * kLeastNormal));
  return hull(outcome, with_sign_of(exact, {widened(exact, loss), loss}));
}

Outcome quotient(const Enclosure& exact, const Enclosure& a, const Enclosure& b, const Step& step) {
  const Plan& plan = step.plan;
  const Outcome outcome =
      approximates(plan) ? fast_quotient(exact, a, b, plan) : scaling_or_rounding(exact, a, b, step);
  return may_be_zero(b) ? at_signed_zero(outcome) : outcome;
}

Mag exp_slope(const Plan& plan) { return approximates(plan) ? kFastExpSlope : 0; }

// The relative error of exp for arguments of at most this magnitude. Past the limit, the result is out of f32's range.
Mag exp_error(double size, const Plan& plan) { return kExpError + exp_slope(plan) * std::min(size, kDeepestExponent); }

// The absolute error |x| e^x slope is largest at the upper end, or is at most slope / e, at x = -1.
Outcome exponential(const Enclosure& exact, const Enclosure& x, const Plan& plan) {
  if (!has_reals(x)) return {exact, {}};
  const Mag floor = may_be_subnormal(exact) ? kSubnormalUlps : 0;
  const Mag peak =
      max(Mag(exact.hi) * std::min(std::abs(x.hi), kDeepestExponent), x.lo < 0 && x.hi > -1 ? kInverseOfE : 0);
  const Drift drift = {floor + Mag(exact.hi) * kExpError + exp_slope(plan) * peak, floor,
                       exp_error(magnitude(x), plan)};
  return HalfExponential(plan).or_half(limited(approximately(exact, drift, plan), 0, kInfinity), exact);
}

// expm1f errs relative to e^x - 1, so by more than exp and a subtraction do where e^x is small. `exact` holds that
// value, since the exact e^x is among the allowed ones. log1pf needs no such rule: log errs more, and 1 + x may be
// exact.
Outcome sum_or_difference(const Enclosure& exact, const Step& step) {
  const Outcome outcome = in_f32_or_better(exact, step.plan);
  const int sign = step.plan.any_kernel() ? sign_of_expm1(step.plan.program, step.node) : 0;
  if (sign == 0) return outcome;
  const Outcome fused = approximately_with_sign(exact, kExpm1Error, step.plan);
  return hull(outcome, sign > 0 ? limited(fused, -1, kInfinity) : limited(fused, -kInfinity, 1));
}

Mag log_floor(const Plan& plan) { return approximates(plan) ? kFastLogNearOne : 0; }

// In a user's kernel, log2 may be log times a rounded constant, and log the reverse: 2u more.
Drift log_drift(F function, const Plan& plan) {
  return Drift::of(log_floor(plan) * (function == F::Log2 ? kLog2OfE : 1),
                   (approximates(plan) ? kFastLogError : kLogError) + (plan.any_kernel() ? kUlp : 0));
}

Outcome logarithm(const Enclosure& exact, const Enclosure& x, F function, const Plan& plan) {
  const Drift drift = log_drift(function, plan);
  return approximately(exact, Drift::of(x.lo <= 2 && x.hi >= 0.5 ? drift.floor : 0, drift.relative), plan);
}

// tanh and erf, and sin and cos from the library.
Outcome within_one(const Enclosure& exact, Mag relative, const Plan& plan) {
  return limited(approximately_with_sign(exact, relative, plan), -1, 1);
}

Outcome hyperbolic_tangent(const Enclosure& exact, const Plan& plan) {
  const Outcome outcome =
      within_one(exact, plan.program.allows(Approximation::Tanh) ? kTanhApproxError : ulps(2), plan);
  const Mag of_half = half_tanh_error(plan);
  return of_half == 0 ? outcome : hull(outcome, limited(approximately(exact, Drift::of(of_half), plan), -1, 1));
}

Outcome sine_or_cosine(const Enclosure& exact, const Enclosure& x, const Plan& plan) {
  if (!approximates(plan)) return within_one(exact, ulps(2), plan);
  return limited(approximately(exact, Drift::of(fast_sine_error(magnitude(x))), plan), -1, 1);
}

// 1 / (1 + e^-x) or e^x / (1 + e^x). An error of exp reaches the result times 1 - sigmoid(x), and x (1 - sigmoid(x))
// is below 1 for positive x. The sum, the division and a product add u, 2.5U and u. The built-in kernels have only a
// sum and a correctly rounded division; 2^-16 of the total covers the higher orders.
Mag sigmoid_error(const Enclosure& x, const Plan& plan) {
  if (!plan.any_kernel()) return (Mag(kExpError) * (x.lo >= 0 ? 0.5 : 1) + kUlp) * (1 + 0x1p-16);
  return exp_error(std::max(-x.lo, 1.0), plan) + kFastDivisionError + kUlp;
}

// As 0.5 + 0.5 tanh(x / 2), the sigmoid has half of tanh.approx's absolute error, and two roundings.
Mag sigmoid_floor(const Plan& plan) {
  if (plan.program.approximations.empty()) return 0;
  const Mag of_tanh = max(plan.program.allows(Approximation::Tanh) ? kTanhApproxError : 0, half_tanh_error(plan));
  return max(of_tanh == 0 ? 0 : of_tanh * 0.5 + kUlp, HalfExponential(plan).in_sigmoid());
}

// Only a fast division can take the result past 1.
double highest_sigmoid(const Plan& plan) { return approximates(plan) ? 1 + kFastDivisionError : 1; }

// Where e^-x overflows the result is zero, in place of a value below 2^-126. The relative error's growth with -x is
// outweighed by the value's decay: -x sigmoid(x) < 0.28.
Outcome sigmoid(const Enclosure& exact, const Enclosure& x, const Plan& plan) {
  const Mag floor = sigmoid_floor(plan) + (x.lo < -87 ? kLeastNormal : 0);
  const Mag absolute = floor + sigmoid_error(point(-1), plan) * min(1, Mag(exact.hi) * kDeepestExponent);
  const Drift drift = {absolute, floor, sigmoid_error(x, plan)};
  return limited(approximately(exact, drift, plan), 0, highest_sigmoid(plan));
}

// x times a gate that errs absolutely by `gate_floor`, on top of `drift`. For positive x the gate is at least 1 / 2, so
// there that error is relative too.
Outcome gated(const Enclosure& exact, const Enclosure& x, const Drift& drift, Mag gate_floor, const Plan& plan) {
  if (may_be(x, kMinusInfinity)) return unrestricted();
  const Mag floor = drift.floor + (may_be_subnormal(exact) ? kSubnormalUlps : 0);
  const Drift total = {drift.absolute + floor + gate_floor * magnitude(x), floor + gate_floor * std::max(-x.lo, 0.0),
                       drift.relative + (x.hi > 0 ? gate_floor * 2 : 0)};
  return approximately(exact, total, plan);
}

// For x < 0, |x silu(x)| < 0.49 bounds the part of the error that grows with |x|. A vanished gate loses less than
// 88 * 2^-126. For a huge x the gate's divisor is exactly 1, so the result does not overflow.
Outcome silu(const Enclosure& exact, const Enclosure& x, const Plan& plan) {
  constexpr double kHuge = 0x1p126;
  const Mag absolute =
      (sigmoid_error(point(-1), plan) + kHalfUlp) * magnitude(exact) + (x.lo < -1 ? exp_slope(plan) * 0.49 : 0);
  const Drift drift = {absolute, x.lo < -87 ? 0x1p-119 : 0, sigmoid_error(x, plan) + kHalfUlp};
  const Outcome outcome =
      with_sign_of(x, gated(restricted(exact, -kInfinity, kHuge), x, drift, sigmoid_floor(plan), plan));
  if (exact.hi <= kHuge) return outcome;
  const Enclosure huge = between(std::max(exact.lo, kHuge), exact.hi);
  const Drift of_huge = Drift::of(0, drift.relative + sigmoid_floor(plan) * 2).within(exact.hi);
  return hull(outcome, limited({widened(huge, of_huge), of_huge}, 0, std::max(x.hi, format_of(Scalar::F32).highest)));
}

// The errors of a GELU's gate, which is absolute, and of its products.
//
// The built-in x (1 + erf z) / 2: the ulps of an erf are at most u, so it errs by 2.5u. z errs by 2u relatively, which
// moves erf by at most 0.97u, and the sum errs by u. One product adds u relatively.
//
// In general the gate is (1 + t) / 2 for t = erf z or tanh z, which cancels for negative x. t errs by 2.5U; z by at
// most 8u relatively, which moves t by |z t'(z)| 8u < 2U; the sum by u. Where tanh is built from exp and a division, t
// errs by twice the sigmoid's 7.2U instead. Two products add U relatively.
//
// A fast erf may be a polynomial in |x| by Horner's rule, whose error is absolute: rounding the partial result p_k
// costs half an ulp of it times |x|^k. oneDNN's, which PyTorch calls, has degree 5 and is worst on [2.5, 3], where p_4
// to p_0 are below 1/16, 1/4, 1, 1 and 1. That is u (81/32 + 27/8 + 9/2 + 3/2 + 1/2) < 6.21U, and the fit adds 0.03U.
// It has no z, and 1 + t is exact for x < 0; for x > 0 the relative U covers the sum. So t gets 3.75U beside the 2.5U
// of z and the sum. A library's 2.5U is too little: that gate errs by 2.8U near x = -3.45.
Drift gelu_errors(bool through_tanh, const Plan& plan) {
  if (!through_tanh && !plan.any_kernel()) return Drift::of(2.25 * kHalfUlp, kHalfUlp);
  const Mag of_library = approximates(plan) && !through_tanh ? 3.75 * kUlp : ulps(2);
  const Mag of_t = through_tanh && plan.any_kernel() ? sigmoid_error(point(0), plan) * 2 : of_library;
  return Drift::of((of_t + 2.5 * kUlp) * 0.5 + (through_tanh ? sigmoid_floor(plan) : 0), kUlp);
}

// Only a fast division can take t below -1, and so turn the sign, and only below this x.
double gelu_signed_from(bool through_tanh, const Plan& plan) {
  return through_tanh && approximates(plan) ? -1 : -kInfinity;
}

Outcome gelu(const Enclosure& exact, const Enclosure& x, bool through_tanh, const Plan& plan) {
  const Drift errors = gelu_errors(through_tanh, plan);
  const Outcome outcome = gated(exact, x, {errors.relative * magnitude(exact), 0, errors.relative}, errors.floor, plan);
  return x.lo < gelu_signed_from(through_tanh, plan) ? outcome : with_sign_of(x, outcome);
}

// log(1 + e^x) as written: the sum errs by u and passes on exp's error times sigmoid(x), both relatively, which are
// absolute errors of the result. x sigmoid(x) is below max(0.28, softplus(x)). Returning x from 20 on loses e^-20.
Drift softplus_drift(const Plan& plan) {
  const Mag floor = kHalfUlp + kExpError + exp_slope(plan) * 0.28 + log_floor(plan) + 2.1e-9;
  const Drift of_half = HalfExponential(plan).in_softplus();
  return Drift::of(floor + of_half.floor, exp_slope(plan) + kFastLogError + kHalfUlp + of_half.relative);
}

constexpr double kFastPowerSlope = 3 * kUlp;

// __powf is exp2(y log2 x), whose exponent errs by 3U relatively and 2^-22 |y| absolutely, on top of `relative`. The
// first is an error of 3U |r log r| in the result r, which is largest at the largest r, or below 1 / e.
Drift fast_power_drift(const Enclosure& exact, Mag exponent, Mag relative) {
  const auto depth = [](double r) { return Mag(std::min(std::abs(std::log(r)), kDeepestExponent)) * kLibraryMargin; };
  const double largest = magnitude(exact);
  const Mag steady = relative + exponent * 0x1p-22;
  const Mag peak = max(depth(largest) * largest, mignitude(exact) < 1 ? kInverseOfE : 0);
  const Mag growth = expm1(steady + max(depth(largest), depth(mignitude(exact))) * kFastPowerSlope);
  return {(steady * largest + peak * kFastPowerSlope) * (1 + growth), 0, growth};
}

// powf errs by 4 ulps; a whole power k as products, by (|k| - 1) u and a division.
Drift power_drift(const Enclosure& exact, Mag exponent, const Plan& plan) {
  if (!plan.any_kernel()) return Drift::of(0, ulps(4));
  const Mag relative = max(ulps(4), expm1(exponent * kHalfUlp + kFastDivisionError));
  return plan.fast() && has_reals(exact) ? fast_power_drift(exact, exponent, relative) : Drift::of(0, relative);
}

// A negative power may be the reciprocal of one that overflowed, or that lost its bits to underflow.
Outcome power(const Enclosure& exact, const Enclosure& base, const Enclosure& exponent, const Step& step) {
  const Plan& plan = step.plan;
  if (!plan.any_kernel() && is_point(exponent) && exponent.lo == 2)
    return in_f32_or_better(exact, plan, 2 * step.operand_facts(0).bits);
  const bool inverts = may_be_negative(exponent);
  const bool inverts_subnormal = inverts && plan.any_kernel() && plan.overflows && magnitude(exact) > 0x1p125;
  if (may_be(exact, kNotANumber) || inverts_subnormal) return unrestricted();
  const Drift underflow = Drift::of(may_be_subnormal(exact) ? kLeastNormal : 0);
  const Drift drift = then(power_drift(exact, magnitude(exponent), plan), underflow);
  Outcome outcome = with_sign_of(exact, approximately(exact, drift, plan));
  if (base.lo > 0 && may_use_half_function(plan.program, step.node))
    outcome = HalfExponential(plan).or_half(outcome, exact);
  return inverts && may_be_zero(base) ? at_signed_zero(outcome) : outcome;
}

Outcome root(const Enclosure& exact, const Plan& plan) {
  return approximates(plan) ? approximately_with_sign(exact, kFastRootError, plan) : in_f32_or_better(exact, plan);
}

// rsqrtf, or 1 / sqrt(x) with both steps fast. The built-in kernels round each step correctly.
Mag inverse_root_error(const Plan& plan) {
  const Mag of_any = plan.fast() ? ulps(1) + kFastDivisionError : ulps(2);
  return plan.any_kernel() ? of_any : compounded(kUlp);
}

// Doubles do not hold the product of two large i32 values, but its low word is easily found.
Outcome integer_product(const Enclosure& exact, const Enclosure& a, const Enclosure& b, const Step& step) {
  const auto is_word = [](const Enclosure& x) { return is_point(x) && x.quantum >= 0 && magnitude(x) <= 0x1p31; };
  if (step.node.type != Scalar::I32 || !step.facts().wraps || !is_word(a) || !is_word(b))
    return integer_result(exact, step);
  const Enclosure low = point(static_cast<int32_t>(static_cast<int64_t>(a.lo) * static_cast<int64_t>(b.lo)));
  return {low, Drift::of(farthest(low, exact))};
}

bool is_square_by_power(const Step& step) {
  const Grid<Enclosure>& exponent = step.operands.back().computed;
  return is_function(step.node, {F::Power}) && exponent.size() == 1 && is_point(exponent[0]) && exponent[0].lo == 2;
}

bool is_correctly_rounded(const Step& step) {
  const Plan& plan = step.plan;
  if (is_function(step.node, {F::Add, F::Subtract}))
    return !plan.any_kernel() || sign_of_expm1(plan.program, step.node) == 0;
  return is_function(step.node, {F::Multiply}) ||
         (is_function(step.node, {F::Divide, F::Sqrt}) && !approximates(plan)) ||
         (is_square_by_power(step) && !plan.any_kernel());
}

// The rules above for values of ordinary size, where they are linear in the operand's.
std::optional<PlainError> plain_error(const Step& step) {
  using Depth = PlainError::Depth;
  const Plan& plan = step.plan;
  const F function = std::get<op::Elementwise>(step.node.operation).function;
  const auto relative = [](Mag error) { return PlainError{.drift = Drift::of(0, error), .signed_from = -kInfinity}; };
  if (may_use_half_function(plan.program, step.node)) return std::nullopt;
  const bool has_tanh_approx = plan.program.allows(Approximation::Tanh);
  PlainError error = relative(0);
  switch (function) {
    case F::Divide: return relative(kFastDivisionError);
    case F::Sqrt: return relative(kFastRootError);
    case F::Rsqrt: return relative(inverse_root_error(plan));
    case F::Exp:
      error = relative(kExpError);
      error.slope = exp_slope(plan);
      return error;
    case F::Log:
    case F::Log2:
      return PlainError{.drift = Drift::of(0, log_drift(function, plan).relative),
                        .near_one = log_drift(function, plan).floor};
    case F::Tanh:
    case F::Erf:
      error = relative(function == F::Tanh && has_tanh_approx ? kTanhApproxError : ulps(2));
      error.limits = {-1, 1};
      return error;
    case F::Sigmoid:
    case F::Silu: {
      const Mag of_positive = sigmoid_error(point(function == F::Silu && has_tanh_approx ? -1 : 0), plan);
      error = relative(of_positive + (function == F::Silu ? kHalfUlp : 0));
      error.if_negative = sum_ends(sigmoid_error(point(-1), plan).value, -of_positive.value).up;
      std::tie(error.slope, error.depth, error.shallow) = std::tuple(exp_slope(plan), Depth::OfNegative, 1);
      (function == F::Silu ? error.per_operand : error.drift.floor) = sigmoid_floor(plan);
      if (function == F::Sigmoid) error.limits.hi = highest_sigmoid(plan);
      return error;
    }
    case F::Gelu:
    case F::GeluTanh: {
      const Drift errors = gelu_errors(function == F::GeluTanh, plan);
      return PlainError{.drift = Drift::of(0, errors.relative),
                        .per_operand = errors.floor,
                        .signed_from = gelu_signed_from(function == F::GeluTanh, plan)};
    }
    case F::Softplus: return PlainError{.drift = softplus_drift(plan), .limits = {0, kInfinity}};
    case F::Power:
      if (!is_square_by_power(step)) return std::nullopt;
      // The errors are far below 2^-12, which so covers the higher orders.
      error = relative(power_drift(point(1), 2, plan).relative * (1 + 0x1p-12));
      std::tie(error.slope, error.depth) =
          std::pair(plan.fast() ? kFastPowerSlope * (1 + 0x1p-12) : 0, Depth::OfResult);
      return error;
    default: return std::nullopt;
  }
}

}  // namespace

Outcome function_result(const Enclosure& exact, const Enclosure& x, const Enclosure& y, const Step& step) {
  const F function = std::get<op::Elementwise>(step.node.operation).function;
  const Plan& plan = step.plan;
  const bool integer = !is_float(step.node.type);
  switch (function) {
    case F::Round:
    case F::Floor:
    case F::Ceil: return {exact, {}};
    case F::Negate:
    case F::Abs: return integer ? integer_result(exact, step) : Outcome{exact, {}};
    // fminf and fmaxf drop a NaN, a comparison with one is false, and its negation true.
    case F::Min:
    case F::Max: return {may_be(exact, kNotANumber) ? hull(x, y) : exact, {}};
    case F::Where: return may_be(x, kNotANumber) ? unrestricted() : Outcome{exact, {}};
    case F::Not:
    case F::Less:
    case F::LessEqual:
    case F::Equal:
    case F::NotEqual:
    case F::And:
    case F::Or: return {may_be(exact, kNotANumber) ? truth<double>(true, true, kNoSpecial) : exact, {}};
    case F::FloorDivide:
    case F::Modulo: return integer_result(exact, step);
    case F::Add:
    case F::Subtract: return integer ? integer_result(exact, step) : sum_or_difference(exact, step);
    case F::Multiply: return integer ? integer_product(exact, x, y, step) : scaling_or_rounding(exact, x, y, step);
    case F::Divide: return quotient(exact, x, y, step);
    case F::Power: return integer ? integer_result(exact, step) : power(exact, x, y, step);
    case F::Sqrt: return root(exact, plan);
    case F::Rsqrt: return at_signed_zero(approximately_with_sign(exact, inverse_root_error(plan), plan));
    case F::Exp: return exponential(exact, x, plan);
    case F::Log:
    case F::Log2: return logarithm(exact, x, function, plan);
    case F::Tanh: return hyperbolic_tangent(exact, plan);
    case F::Erf: return within_one(exact, ulps(2), plan);
    case F::Sin:
    case F::Cos: return sine_or_cosine(exact, x, plan);
    case F::Sigmoid: return sigmoid(exact, x, plan);
    case F::Silu: return silu(exact, x, plan);
    case F::Softplus: return limited(approximately(exact, softplus_drift(plan), plan), 0, kInfinity);
    case F::Gelu:
    case F::GeluTanh: return gelu(exact, x, function == F::GeluTanh, plan);
  }
  TPCHECK_UNREACHABLE();
}

std::optional<Grid<Enclosure>> plainly_allowed(const op::Elementwise&, const Step& step) {
  const bool is_exact = step.node.type == Scalar::Bool ||
                        is_function(step.node, {F::Round, F::Floor, F::Ceil, F::Min, F::Max, F::Where}) ||
                        (is_float(step.node.type) && is_function(step.node, {F::Negate, F::Abs}));
  if (is_exact) return may_be(hull_of(step.exact.cells()), kNotANumber) ? std::nullopt : std::optional(step.exact);
  if (!is_float(step.node.type)) return std::nullopt;
  const bool rounds = is_correctly_rounded(step);
  const std::optional<PlainError> error = rounds ? std::nullopt : plain_error(step);
  if (!rounds && !error) return std::nullopt;
  const Grid<Enclosure>& x = step.operands[0].computed;
  const Grid<Enclosure>& y = step.operands.back().computed;
  const Shape& shape = step.exact.shape();
  const bool divides = is_function(step.node, {F::Divide});
  const auto in_lanes = [&](int64_t begin, Enclosures exact, Enclosure* results) {
    if (rounds)
      return round_each(exact, {.may_skip = true, .flushes = step.plan.fast(), .keeps_masks = !divides}, results);
    // It is a quotient's divisor that must be of ordinary size.
    std::vector<Enclosure> buffer;
    const Enclosures operand = read_chunk(divides ? y : x, shape, begin, std::ssize(exact), buffer);
    return approximate_each(exact, operand, *error, results);
  };
  const Shape of_x = broadcast_strides(x.shape(), shape);
  const Shape of_y = broadcast_strides(y.shape(), shape);
  return map_plainly(step.exact, in_lanes, [&](int64_t i) {
    return function_result(step.exact[i], x[strided_offset(shape, of_x, i)], y[strided_offset(shape, of_y, i)], step)
        .allowed;
  });
}

Grid<Outcome> permitted(const op::Elementwise&, const Step& step) {
  const auto one = [&](const Enclosure& exact, const Enclosure& x, const Enclosure& y) {
    return function_result(exact, x, y, step);
  };
  return map_cells(step.extents, one, step.exact, step.operands[0].computed,
                   step.operands[step.operands.size() > 1].computed);
}

}  // namespace tpcheck::rules
