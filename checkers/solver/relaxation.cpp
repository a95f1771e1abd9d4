#include "checkers/solver/relaxation.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "checkers/rules/accuracy.h"
#include "checkers/solver/integers.h"
#include "checkers/solver/library.h"
#include "checkers/solver/reals.h"
#include "core/error.h"

namespace tpcheck::solver {
namespace {

using op::Function;

// Relative errors of CUDA's approximations, from the tables of mathematical functions in its programming guide.
constexpr double kFastDivideError = 2.5 * 0x1p-23;
constexpr double kFastSqrtError = 3 * 0x1p-23;
constexpr double kRsqrtError = 4 * 0x1p-23;
constexpr double kPowerError = 0x1p-14;
// Above this the reciprocal of a divisor is subnormal, and a fast division takes it for zero.
constexpr double kLargestFastDivisor = 0x1p126;
// Below this no step of silu, gelu, sin or cos overflows.
constexpr double kTameOperand = 0x1p40;
// Above the magnitude of the logarithm of any f64, to either base.
constexpr double kLargestLogarithm = 0x1p11;

Enclosure range_of(const Number& number) { return {number.lo, number.hi, kNoQuantum, kNoSpecial}; }

// Holds what becomes of the values in `range` when a reader rounds them to f32 or flushes them.
Enclosure as_read(Enclosure range) {
  if (range.lo > range.hi) return range;
  const double highest = format_of(Scalar::F32).highest;
  if (range.hi > highest) range.specials |= kPlusInfinity;
  if (range.lo < -highest) range.specials |= kMinusInfinity;
  range.lo = range.lo > 0 && range.lo < kLeastNormal ? 0 : round_to(range.lo, Scalar::F32, Direction::Down);
  range.hi = range.hi < 0 && range.hi > -kLeastNormal ? 0 : round_to(range.hi, Scalar::F32, Direction::Up);
  return range;
}

// Holds the ideal of a link.
Enclosure ideal_range(const Link& link) {
  const auto& [computed, error] = link.facts;
  if (link.exact()) return computed;
  if (!std::isfinite(error)) return {-kInfinity, kInfinity, kNoQuantum, kAnySpecial};
  if (computed.specials != kNoSpecial) return {-kInfinity, kInfinity, kNoQuantum, computed.specials};
  return {round_to(std::nextafter(computed.lo - error, -kInfinity), Scalar::F32, Direction::Down),
          round_to(std::nextafter(computed.hi + error, kInfinity), Scalar::F32, Direction::Up), kNoQuantum, kNoSpecial};
}

bool may_be_subnormal(const Link& link) {
  const Enclosure& range = link.facts.computed;
  const int least_exponent = exponent_of(kLeastNormal);
  if (link.integral || (link.on_grid() && spacing_exponent(link.node->type, 0) >= least_exponent)) return false;
  return range.quantum < least_exponent && range.lo < kLeastNormal && range.hi > -kLeastNormal;
}

// Each operation has one unrounded result, and each reader gets its own rounding of it: that covers fusing.
class Relaxation {
 public:
  Relaxation(const Chain& chain, Meaning meaning, double effort)
      : chain_(chain), ideal_(meaning == Meaning::Ideal), reals_(effort), query_(reals_.query()) {
    for (const auto& [id, link] : chain.links()) {
      Result result = define(link);
      // A pole counts as undefined here, but the rules may have followed its infinity to a value.
      if (ideal_ && link.expanded && std::isfinite(link.facts.error)) {
        result.value = select(result.value.nan, reals_.unknown(), result.value);
      }
      results_.emplace(id, result);
    }
  }

  Search find_non_finite() { return find(!read(chain_.root(), true).value.finite()); }

  // For the ideal of a chain of integers.
  Search find_misfit() {
    Term misfit = !read(chain_.root(), true).value.finite();
    for (const auto& [id, range] : exact_ranges(chain_)) {
      const Extended& value = results_.at(id).value;
      misfit = misfit || less(value, constant(range.lo)) || less(constant(range.hi), value);
    }
    return find(misfit);
  }

 private:
  Search find(const Term& goal) {
    const Outcome outcome = reals_.check(goal);
    if (outcome == Outcome::Impossible || !query_.has_model()) return {outcome};
    return {outcome, chain_.inputs([&](NodeId id) { return query_.value(results_.at(id).value.real); })};
  }

  struct Result {
    Extended value;
    bool fits_f32 = false;  // No rounding can change it.
    double error = 0;       // Relative, of an approximation that is yet to be applied.
  };

  bool fast() const { return !ideal_ && chain_.math() == Math::Fast; }
  Extended constant(double value) { return finite_number(query_.real(value)); }
  Result indicator(const Term& condition) { return {select(condition, constant(1), constant(0)), true}; }

  // What one reader sees of a node. A reader that works on integers leaves them unrounded.
  Result read(NodeId id, bool keeps_integers) {
    const Link& link = chain_[id];
    Result result = results_.at(id);
    if (ideal_) return {known(link, result.value, ideal_range(link))};

    const bool is_operation = std::holds_alternative<op::Elementwise>(link.node->operation);
    if (is_operation && (link.node->type == Scalar::I32 || link.node->type == Scalar::I64)) {
      result.value = reals_.perhaps_wrapped(result.value, link.node->type);
    }
    if (result.fits_f32 || (link.integral && keeps_integers)) {
      if (fast() && !result.value.real.is_numeral() && may_be_subnormal(link)) {
        result.value = reals_.perhaps_flushed(result.value);
      }
    } else if (const auto* literal = std::get_if<op::Literal>(&link.node->operation)) {
      // The f32 values on either side are shorter numbers than the literal, and Z3 is the faster for it.
      result.value = reals_.within(reals_.unknown(), as_read(range_of(literal->value)));
    } else {
      result.value = reals_.in_f32_or_better(result.value, result.error, fast());
    }
    result.value = known(link, result.value, as_read(link.facts.computed));

    const auto* convert = std::get_if<op::Convert>(&link.node->operation);
    if (convert == nullptr || convert->stored || link.exact()) return result;
    const Result skipped = read(link.node->operands[0], keeps_integers);
    return {select(query_.choice(), result.value, skipped.value), result.fits_f32 && skipped.fits_f32};
  }

  Extended known(const Link& link, const Extended& value, Enclosure range) {
    if (link.integral) range.quantum = std::max<int16_t>(range.quantum, 0);
    return reals_.within(value, range);
  }

  Result define(const Link& link) {
    const Operation& operation = link.node->operation;
    if (const auto* literal = std::get_if<op::Literal>(&operation)) return define_literal(literal->value);
    if (!link.expanded) {
      const Extended value = known(link, reals_.unknown(), ideal_ ? ideal_range(link) : link.facts.computed);
      if (ideal_ ? link.exact() : link.on_grid()) reals_.assume_on_grid(value, link.node->type);
      return {value, link.fits_f32()};
    }
    if (const auto* convert = std::get_if<op::Convert>(&operation)) {
      const Scalar type = convert->rounding.type;
      const Extended operand = read(link.node->operands[0], !is_float(type)).value;
      if (ideal_) return {operand};
      return {reals_.converted(operand, convert->rounding), holds_in_f32(type) || link.fits_f32()};
    }
    Result result = define_operation(link, std::get<op::Elementwise>(operation).function);
    if (link.exact()) result.error = 0;
    result.fits_f32 |= link.exact() && link.fits_f32();
    return result;
  }

  Result define_literal(const Number& number) {
    if (std::isinf(number.lo) && number.lo == number.hi) {
      const Term positive = query_.truth(number.lo > 0);
      return {{query_.real(0), positive, !positive, query_.truth(false)}, true};
    }
    if (number.lo == number.hi) {
      const double size = std::abs(number.lo);
      return {constant(number.lo), size == round_to(size, Scalar::F32) && (size == 0 || size >= kLeastNormal)};
    }
    if (ideal_ && !number.ratio.empty()) return {finite_number(query_.context().real_val(number.ratio.c_str()))};
    return {reals_.within(finite_number(reals_.variable()), range_of(number))};
  }

  Result define_operation(const Link& link, Function function) {
    const std::vector<NodeId>& ids = link.node->operands;
    const bool on_integers = chain_.always_on_integers(link);
    std::vector<Result> operands;
    operands.reserve(ids.size());
    for (const NodeId id : ids) operands.push_back(read(id, on_integers));
    Result result = apply(link, function, operands);
    if (ideal_) {
      // Whatever reads an undefined value is undefined. Of the branches of a `where`, only one is read.
      const size_t count = function == Function::Where ? 1 : operands.size();
      for (size_t i = 0; i < count; ++i) result.value = nan_where(operands[i].value.nan, result.value);
    }
    return result;
  }

  Result apply(const Link& link, Function function, const std::vector<Result>& operands) {
    const Extended& a = operands.front().value;
    const Extended& b = operands.back().value;
    const bool fit = operands.back().fits_f32 && operands[operands.size() == 3 ? 1 : 0].fits_f32;
    switch (function) {
      case Function::Negate: return {-a, fit};
      case Function::Abs: return {select(a.negative(), -a, a), fit};
      case Function::Round: return {reals_.to_integer(a, Direction::Nearest), fit};
      case Function::Floor: return {reals_.to_integer(a, Direction::Down), fit};
      case Function::Ceil: return {reals_.to_integer(a, Direction::Up), fit};
      case Function::Min: return {select(less(a, b) || either_at_nan(a, b), a, b), fit};
      case Function::Max: return {select(less(b, a) || either_at_nan(a, b), a, b), fit};
      case Function::Where: return {select(!a.zero(), operands[1].value, b), fit};
      case Function::Not: return indicator(a.zero());
      case Function::And: return indicator(!a.zero() && !b.zero());
      case Function::Or: return indicator(!a.zero() || !b.zero());
      case Function::Less: return indicator(less(a, b));
      case Function::LessEqual: return indicator(less(a, b) || equal(a, b));
      case Function::Equal: return indicator(equal(a, b));
      case Function::NotEqual: return indicator(!equal(a, b));
      case Function::Add: return {a + b, false, error_of_sum(link)};
      case Function::Subtract: return {a + -b, false, error_of_sum(link)};
      case Function::Multiply: return {reals_.multiply(a, b)};
      case Function::Power: return power(link, a);
      case Function::Divide: return {divide(a, b), false, fast() ? kFastDivideError : 0};
      case Function::Sqrt: return {reals_.square_root(a), false, fast() ? kFastSqrtError : 0};
      case Function::Rsqrt: return {divide(constant(1), reals_.square_root(a)), false, kRsqrtError};
      case Function::FloorDivide:
      case Function::Modulo: return {divide_integers(function, a, b)};
      case Function::Exp:
      case Function::Log:
      case Function::Log2:
      case Function::Tanh:
      case Function::Sigmoid:
      case Function::Erf:
      case Function::Softplus: return {monotone(function, a, chain_[link.node->operands[0]])};
      case Function::Sin:
      case Function::Cos: return {bounded(a, query_.real(1))};
      case Function::Silu:
      case Function::Gelu:
      case Function::GeluTanh: return {bounded(a, ite(a.real < 0, -a.real, a.real))};
    }
    TPCHECK_UNREACHABLE();
  }

  double error_of_sum(const Link& link) const {
    return sign_of_expm1(chain_.program(), *link.node) != 0 ? rules::kExpm1Error : 0;
  }

  // Kernels differ on whether min and max pass a NaN on.
  Term either_at_nan(const Extended& a, const Extended& b) { return (a.nan || b.nan) && query_.choice(); }

  Result power(const Link& link, const Extended& base) {
    Extended product = base;
    for (int n = chain_.small_exponent(*link.node).value(); n > 1; --n) product = reals_.multiply(product, base);
    return {product, false, link.integral ? 0 : kPowerError};
  }

  Extended divide(const Extended& a, const Extended& b) {
    Extended exact = reals_.divide(a, b);
    if (ideal_) return nan_where(b.zero(), exact);
    if (!fast()) return exact;
    const Term vanishes = query_.choice() && b.finite() && !smaller_than(b.real, query_.real(kLargestFastDivisor));
    return select(vanishes, reals_.multiply(a, constant(0)), exact);
  }

  // By zero, a kernel gives some integer.
  Extended divide_integers(Function function, const Extended& a, const Extended& b) {
    const Extended whole = finite_number(reals_.variable());
    const Term rest = reals_.variable();
    reals_.assume_on_grid(whole, Scalar::I64);
    query_.assume(b.real == 0 || reals_.multiply(whole, b).real + rest == a.real);
    query_.assume(implies(b.real > 0, rest >= 0 && rest < b.real) && implies(b.real < 0, rest <= 0 && rest > b.real));
    return nan_where(query_.truth(ideal_) && b.zero(), function == Function::Modulo ? finite_number(rest) : whole);
  }

  Extended monotone(Function function, const Extended& a, const Link& operand) {
    const Term result = reals_.variable();
    for (const Sample& point : samples(function, operand.facts.computed, chain_.landmarks())) {
      const Extended at = constant(point.at);
      query_.assume(a.nan || less(a, at) || result >= query_.real(point.lo));
      query_.assume(a.nan || less(at, a) || result <= query_.real(point.hi));
    }
    if (is_logarithm(function)) {
      if (!ideal_) query_.assume(smaller_than(result, query_.real(kLargestLogarithm)));
      return number(result, a.plus || a.zero(), a.zero(), a.negative() || (query_.truth(ideal_) && a.zero()) || a.nan);
    }
    const Sample first = sample(function, -kInfinity);
    const Sample last = sample(function, kInfinity);
    query_.assume(result >= query_.real(first.lo));
    if (ideal_) query_.assume(implies(a.finite(), result > query_.real(first.value)));
    if (std::isfinite(last.hi)) query_.assume(result <= query_.real(last.hi));
    // softplus(x) < |x| + 1. A kernel that computes it naively overflows, but is outside the plan.
    if (function == Function::Softplus) query_.assume(implies(a.finite() && a.real > 1, result <= 2 * a.real));
    return number(result, a.plus && query_.truth(std::isinf(last.value)), query_.truth(false), a.nan);
  }

  // A function of `a` whose magnitude is at most `size`.
  Extended bounded(const Extended& a, const Term& size) {
    const Term tame = a.finite() && (query_.truth(ideal_) || smaller_than(a.real, query_.real(kTameOperand)));
    const Extended any = reals_.unknown();
    query_.assume(implies(tame, smaller_than(any.real, size + query_.real(kLibrarySlack) * (size + 1))));
    return number(any.real, !tame && any.infinite(), any.minus, !tame && any.nan);
  }

  const Chain& chain_;
  bool ideal_;
  Reals reals_;
  Query& query_;
  std::map<NodeId, Result> results_;
};

}  // namespace

Search find_non_finite_in_reals(const Chain& chain, Meaning meaning, double effort) {
  return Relaxation(chain, meaning, effort).find_non_finite();
}

Search find_misfit_in_reals(const Chain& chain, double effort) {
  return Relaxation(chain, Meaning::Ideal, effort).find_misfit();
}

}  // namespace tpcheck::solver
