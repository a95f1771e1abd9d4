#include "checkers/solver/relaxation.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "checkers/rules/accuracy.h"
#include "checkers/solver/integers.h"
#include "checkers/solver/library.h"
#include "checkers/solver/reals.h"
#include "core/error.h"
#include "numeric/interval.h"

namespace tpcheck::solver {
namespace {

using op::Function;

// Relative errors of CUDA's approximations, from the tables of mathematical functions in its programming guide.
constexpr double kRsqrtError = 4 * kUlp;
constexpr double kPowerError = 0x1p-14;
// Above this the reciprocal of a divisor is subnormal, and a fast division takes it for zero.
constexpr double kLargestFastDivisor = 0x1p126;
// Below this no step of silu, gelu, sin or cos overflows.
constexpr double kTameOperand = 0x1p40;
// Above the magnitude of the logarithm of any f64, to either base.
constexpr double kLargestLogarithm = 0x1p11;

// An ideal this far beyond a limit is likely to stay beyond it when it is rounded.
constexpr double kMargin = 0x1p-9;

// Values of a link's type and range next to `x`, those of fewest bits first.
std::vector<double> short_neighbours(double x, const Link& link) {
  if (!std::isfinite(x)) return {};  // A model's number may be beyond every double.
  const Enclosure& range = link.facts.computed;
  std::vector<double> values;
  const auto add = [&](double near) {
    const double value = round_to(std::clamp(near, range.lo, range.hi), link.node->type, Direction::Nearest, true);
    if (std::ranges::count(values, value) == 0) values.push_back(value);
  };
  if (std::abs(x) < kMargin * std::min(magnitude(range), 1.0)) add(0);
  for (const int bits : {1, 2, 4, 8, 16, 24}) {
    const double step = power_of_two(std::max(exponent_of(x), -200) + 1 - bits);
    const double nearest = x - std::remainder(x, step);
    add(nearest);
    if (nearest != x) add(nearest < x ? nearest + step : nearest - step);
  }
  return values;
}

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

bool may_be_subnormal(const Link& link) {
  const Enclosure& range = link.facts.computed;
  const int least_exponent = exponent_of(kLeastNormal);
  if (link.integral || (link.on_grid() && spacing_exponent(link.node->type, 0) >= least_exponent)) return false;
  return range.quantum < least_exponent && range.lo < kLeastNormal && range.hi > -kLeastNormal;
}

bool is_skippable_quantization(const Link& link) {
  const auto* quantize = std::get_if<op::Quantize>(&link.node->operation);
  return quantize != nullptr && quantize->use == op::Quantize::Use::Permitted && !link.exact();
}

// Each operation has one unrounded result, and each reader gets its own rounding of it: that covers fusing.
class Relaxation {
 public:
  // A plan may be given the ideal of the same chain, which then reads the same inputs.
  Relaxation(const Chain& chain, Meaning meaning, Reals& reals, const Relaxation* twin = nullptr)
      : chain_(chain), ideal_(meaning == Meaning::Ideal), reals_(reals), query_(reals.query()), twin_(twin) {
    for (const auto& [id, link] : chain.links()) {
      query_.name_variables(name_of_node(chain.program(), id));
      Result result = twin != nullptr && link.is_variable() && link.exact() ? twin->results_.at(id) : define(link);
      // A pole counts as undefined here, but the rules may have followed its infinity to a value.
      if (ideal_ && link.expanded && std::isfinite(link.facts.error)) {
        result.value = select(result.value.nan, reals_.unknown(), result.value);
      }
      if (twin != nullptr && (link.is_variable() || result.is_sketched)) assume_near_ideal(id, result.value);
      results_.emplace(id, result);
    }
    root_ = read(chain.root(), true).value;
  }

  const Extended& root() const { return root_; }

  Term outside(const Enclosure& allowed) {
    Term outside = root_.nan;
    if (!may_be(allowed, kPlusInfinity)) outside = outside || root_.plus;
    if (!may_be(allowed, kMinusInfinity)) outside = outside || root_.minus;
    if (std::isfinite(allowed.lo)) outside = outside || (root_.finite() && root_.real < query_.real(allowed.lo));
    if (std::isfinite(allowed.hi)) outside = outside || (root_.finite() && root_.real > query_.real(allowed.hi));
    return outside;
  }

  // For the ideal of a chain of integers.
  Term misfit() {
    Term misfit = !root_.finite();
    for (const auto& [id, range] : exact_ranges(chain_)) {
      const Extended& value = results_.at(id).value;
      misfit = misfit || less(value, constant(range.lo)) || less(constant(range.hi), value);
    }
    return misfit;
  }

  // For an ideal: whether a float on the way is well beyond its type's range.
  Term overflow() {
    Term overflows = query_.truth(false);
    for (const auto& [id, link] : chain_.links()) {
      const auto* convert = std::get_if<op::Convert>(&link.node->operation);
      const bool stops =
          convert != nullptr && (convert->rounding.saturate || convert->rounding.mode == Rounding::Mode::TowardZero);
      if (!link.expanded || stops || !is_float(link.node->type) || link.node->type == Scalar::F64) continue;
      const Format& format = format_of(link.node->type);
      const double limit = format.highest * (1 + std::max(kMargin, power_of_two(-format.precision)));
      const Extended& value = results_.at(id).value;
      overflows = overflows || (value.finite() && size_of(value.real) > query_.real(limit));
    }
    return overflows;
  }

  // Sums of such values are exact, and so the same in every order. Fixing a factor also makes its product linear.
  // Returns whether the goal seems reachable at all.
  bool shorten(const Term& goal, const std::vector<NodeId>& variables) {
    if (!reals_.try_assuming(goal)) return false;
    for (const NodeId id : variables) {
      const Term& variable = results_.at(id).value.real;
      for (const double value : short_neighbours(query_.value(variable), chain_[id])) {
        if (reals_.try_assuming(variable == query_.real(value))) break;
      }
    }
    return true;
  }

  // With `keeps_model`, the last model is returned even if it was ruled out since.
  Search find(const Term& goal, const std::string& label, const std::string& question, bool keeps_model = false) {
    const Outcome outcome = reals_.check(goal);
    query_.publish(label, question + " Real arithmetic has room for more than can happen, so sat is only a hint.");
    if ((outcome == Outcome::Impossible && !keeps_model) || !query_.has_model()) return {outcome};
    return {outcome, chain_.inputs([&](NodeId id) { return query_.value(results_.at(id).value.real); }),
            query_.holds(root_.finite()) ? query_.value(root_.real) : kNaN};
  }

 private:
  struct Result {
    Extended value;
    bool fits_f32 = false;     // No rounding can change it.
    double error = 0;          // Relative, of an approximation that is yet to be applied.
    bool is_sketched = false;  // A library function, of which little more than a range is known.
  };

  bool fast() const { return !ideal_ && chain_.math() == Math::Fast; }
  Extended constant(double value) { return finite_number(query_.real(value)); }
  Result indicator(const Term& condition) { return {select(condition, constant(1), constant(0)), true}; }

  // What one reader sees of a node. A reader that works on integers leaves them unrounded.
  Result read(NodeId id, bool keeps_integers) {
    const Link& link = chain_[id];
    Result result = results_.at(id);
    if (ideal_) return {known(link, result.value, link.ideal)};

    // One reader may skip a quantization that another does not, so each but the first gets a variable of its own.
    if (is_skippable_quantization(link) && !read_quantizations_.insert(id).second) {
      result = define(link);
      if (twin_ != nullptr) assume_near_ideal(id, result.value);
    }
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

  // A sign change or a `where` passes an f32 operation's result on. Its readers then round it, in place of this one.
  Result passed_on(NodeId id, bool keeps_integers) {
    const Link& link = chain_[id];
    const Result& result = results_.at(id);
    const bool is_unrounded = link.expanded && link.node->type == Scalar::F32 && !result.fits_f32 &&
                              std::holds_alternative<op::Elementwise>(link.node->operation);
    const bool waits = twin_ != nullptr && is_unrounded && result.error == 0 && !result.is_sketched;
    return waits ? result : read(id, keeps_integers);
  }

  void assume_near_ideal(NodeId id, const Extended& value) {
    const double error = chain_[id].facts.error;
    const Extended& ideal = twin_->results_.at(id).value;
    if (!std::isfinite(error)) return;
    query_.assume(equal(value, ideal) ||
                  (value.finite() && ideal.finite() && size_of(value.real - ideal.real) <= query_.real(error)));
  }

  Extended known(const Link& link, const Extended& value, Enclosure range) {
    if (link.integral) range.quantum = std::max<int16_t>(range.quantum, 0);
    return reals_.within(value, range);
  }

  Result define(const Link& link) {
    const Operation& operation = link.node->operation;
    if (const auto* literal = std::get_if<op::Literal>(&operation)) return define_literal(literal->value);
    if (!link.expanded) {
      const Extended value = known(link, reals_.unknown(), ideal_ ? link.ideal : link.facts.computed);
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
    for (const NodeId id : ids) {
      const bool passes = function == Function::Negate || function == Function::Abs ||
                          (function == Function::Where && !operands.empty());
      operands.push_back(passes ? passed_on(id, on_integers) : read(id, on_integers));
    }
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
      case Function::Add: return sum(link, a, b, fit);
      case Function::Subtract: return sum(link, a, -b, fit);
      case Function::Multiply: return product(link, a, b);
      case Function::Power: return power(link, a);
      case Function::Divide: return {divide(a, b), false, fast() ? rules::kFastDivisionError : 0};
      case Function::Sqrt: return {reals_.square_root(a), false, fast() ? rules::kFastRootError : 0};
      case Function::Rsqrt: return {divide(constant(1), reals_.square_root(a)), false, kRsqrtError};
      case Function::FloorDivide:
      case Function::Modulo: return {divide_integers(function, a, b)};
      case Function::Exp:
      case Function::Log:
      case Function::Log2:
      case Function::Tanh:
      case Function::Sigmoid:
      case Function::Erf:
      case Function::Softplus: return sketched(monotone(function, a, chain_[link.node->operands[0]]));
      case Function::Sin:
      case Function::Cos: return sketched(bounded(a, query_.real(1)));
      case Function::Silu:
      case Function::Gelu:
      case Function::GeluTanh: return sketched(bounded(a, size_of(a.real)));
    }
    TPCHECK_UNREACHABLE();
  }

  static Result sketched(const Extended& value) { return {.value = value, .is_sketched = true}; }

  Result product(const Link& link, const Extended& a, const Extended& b) {
    const auto range = [&](NodeId id) { return ideal_ ? chain_[id].ideal : chain_[id].facts.computed; };
    reals_.products().add_corners(a.real, b.real, range(link.node->operands[0]), range(link.node->operands[1]));
    return {reals_.multiply(a, b)};
  }

  Result sum(const Link& link, const Extended& a, const Extended& b, bool fit) {
    if (fit && !ideal_) reals_.assume_exact_cancellation(a, b);
    return {a + b, false, sign_of_expm1(chain_.program(), *link.node) != 0 ? rules::kExpm1Error : 0};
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
  Reals& reals_;
  Query& query_;
  const Relaxation* twin_;
  std::map<NodeId, Result> results_;
  std::set<NodeId> read_quantizations_;
  Extended root_ = constant(0);
};

}  // namespace

Search find_outside_in_reals(const Chain& chain, Meaning meaning, const Enclosure& allowed, Inquiry& inquiry,
                             double effort) {
  if (inquiry.effort <= 0) return {};
  Reals reals(inquiry, effort);
  Relaxation relaxation(chain, meaning, reals);
  const bool is_ideal = meaning == Meaning::Ideal;
  const bool has_end = std::isfinite(allowed.lo) || std::isfinite(allowed.hi);
  std::string fault = is_ideal ? "undefined" : "NaN";
  if (has_end) fault += fmt::format(" or outside [{}, {}]", allowed.lo, allowed.hi);
  if (!has_end && allowed.specials == kNoSpecial) fault += " or infinite";
  return relaxation.find(
      relaxation.outside(allowed), fmt::format("{}{}", is_ideal ? "ideal-" : "", has_end ? "range" : "finite"),
      fmt::format("Can {} of {} be {}?", is_ideal ? "the ideal" : "a permitted result", chain.description(), fault));
}

Search find_error_in_reals(const Chain& chain, double absolute, double relative, Inquiry& inquiry, double effort) {
  if (inquiry.effort <= 0) return {};
  Reals reals(inquiry, effort);
  reals.products().expect_twins();
  const Relaxation ideal(chain, Meaning::Ideal, reals);
  Relaxation plan(chain, Meaning::Plan, reals, &ideal);
  const Extended& wanted = ideal.root();
  const Term limit = reals.query().real(absolute) + reals.query().real(relative) * size_of(wanted.real);
  return plan.find(!wanted.finite() || !plan.root().finite() || size_of(plan.root().real - wanted.real) > limit,
                   "error",
                   fmt::format("Can a permitted result of {} be further from its ideal than {} + {} * |ideal|?",
                               chain.description(), absolute, relative));
}

Search find_short_model(const Chain& chain, const std::vector<NodeId>& variables, const Mishap& mishap,
                        Inquiry& inquiry, double effort) {
  if (inquiry.effort <= 0) return {};
  Reals reals(inquiry, effort);
  Relaxation ideal(chain, Meaning::Ideal, reals);
  const auto [lo, hi] = mishap.range;
  const Term nan = ideal.root().nan;
  Term goal = nan;
  std::string fault = "undefined";
  if (mishap.kind == Mishap::Kind::Overflow) {
    goal = !nan && ideal.overflow();
    fault = "too large for a type on the way";
  } else if (mishap.kind == Mishap::Kind::Outside) {
    goal = !nan && ideal.outside(closed_range(lo - kMargin * std::abs(lo), hi + kMargin * std::abs(hi)));
    fault = fmt::format("well outside [{}, {}]", lo, hi);
  }
  const bool is_reachable = ideal.shorten(goal, variables);
  return ideal.find(goal, "find-ideal",
                    fmt::format("Does an input of few bits make the ideal of {} {}?", chain.description(), fault),
                    is_reachable);
}

Search find_misfit_in_reals(const Chain& chain, Inquiry& inquiry, double effort) {
  if (inquiry.effort <= 0) return {};
  Reals reals(inquiry, effort);
  Relaxation ideal(chain, Meaning::Ideal, reals);
  return ideal.find(ideal.misfit(), "integers",
                    fmt::format("Can a whole number on the way to {} be too large for its type?", chain.description()));
}

}  // namespace tpcheck::solver
