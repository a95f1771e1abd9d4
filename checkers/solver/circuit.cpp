#include "checkers/solver/circuit.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "checkers/rules/plan.h"
#include "checkers/solver/bits.h"
#include "checkers/solver/library.h"
#include "core/error.h"

namespace tpcheck::solver {
namespace {

using op::Function;

// A divider or a root is about five times the size of a multiplier. Past this size, merely building the circuit takes
// seconds and hundreds of megabytes.
constexpr int kSizeLimit = 24;

// For each Fault, a script's label and comment.
constexpr std::array<std::pair<const char*, const char*>, 6> kQuestions = {{
    {"find-non-finite", "Does an input make {0} infinite, NaN or undefined in f32? A model is replayed."},
    {"find-overflow", "Does an input make {0} infinite or NaN in f32, with no zero divisor? A model is replayed."},
    {"find-outside", "Does an input take {0} outside [{1}, {2}] in f32? A model is replayed."},
    {"find-rounding", "Does an input make a step on the way to {0} round or wrap? A model is replayed."},
    {"exact", "Can a step on the way to {0} round, wrap, flush or approximate?"},
    {"exact-and-finite", "Can {0} be infinite, or a step on the way to it round, wrap, flush or approximate?"},
}};

int multipliers_in(const Link& link) {
  const auto* elementwise = std::get_if<op::Elementwise>(&link.node->operation);
  if (!link.expanded || elementwise == nullptr) return 0;
  switch (elementwise->function) {
    case Function::Multiply: return 1;
    case Function::Power: return 3;
    case Function::Divide:
    case Function::FloorDivide:
    case Function::Modulo:
    case Function::Sqrt: return 5;
    case Function::Rsqrt: return 10;
    default: return 0;
  }
}

// By induction: if the operands are exact, and f32 holds them and the result, then so does any better precision, and
// neither fusing nor skipping a rounding can change anything. So one evaluation speaks for all that the plan permits,
// until its first inexact step. After that its value is only good for a search.
class Circuit {
 public:
  Circuit(const Chain& chain, Fault fault, Inquiry& inquiry, double effort)
      : chain_(chain),
        fault_(fault),
        fast_(chain.math() == Math::Fast && fault != Fault::Rounds),
        query_(Theory::Bits, inquiry, effort) {
    for (const auto& [id, link] : chain.links()) {
      query_.name_variables(name_of_node(chain.program(), id));
      values_.emplace(id, define(link));
    }
  }

  Search find(Range range) {
    query_.assume(goal(values_.at(chain_.root()), range));
    const Outcome outcome = query_.check();
    const auto& [label, question] = kQuestions[static_cast<size_t>(fault_)];
    query_.publish(label, fmt::format(fmt::runtime(question), chain_.description(), range.lo, range.hi));
    if (outcome != Outcome::Possible) return {outcome};
    return {outcome, chain_.inputs([&](NodeId id) { return query_.value(values_.at(id).number); })};
  }

 private:
  struct Value {
    Term number;
    Term inexact;    // Unless this holds, `number` is the ideal and every permitted result.
    Term undefined;  // The ideal is, for a division by zero on the way.
  };

  // Whether only the values matter, and not whether they are exact.
  bool seeks_value() const {
    return fault_ == Fault::NonFinite || fault_ == Fault::Overflows || fault_ == Fault::Outside;
  }

  static Term is_outside(const Term& number, Range range) {
    const Scalar sort = number.is_bv() ? Scalar::I64 : Scalar::F32;
    return !bits::is_within(
        number, closed_range(round_to(range.lo, sort, Direction::Up), round_to(range.hi, sort, Direction::Down)));
  }

  Term goal(const Value& root, Range range) const {
    switch (fault_) {
      case Fault::NonFinite: return !bits::is_finite(root.number) || root.undefined;
      case Fault::Overflows: return !bits::is_finite(root.number) && !root.undefined;
      case Fault::Outside: return is_outside(root.number, range) || root.undefined;
      case Fault::Rounds:
      case Fault::Inexact: return root.inexact;
      case Fault::InexactOrInfinite: return root.inexact || !bits::is_finite(root.number);
    }
    TPCHECK_UNREACHABLE();
  }

  Term f32(double value) { return bits::f32(query_.context(), value); }
  Value given(const Term& number, bool exact) { return {number, query_.truth(!exact), query_.truth(false)}; }
  Term may_flush(const Term& number) { return query_.truth(fast_) && bits::is_subnormal(number); }

  static Value doubted(const Value& a, const Term& condition) {
    return {a.number, a.inexact || condition, a.undefined};
  }

  static Value converted(const Value& a, const Rounding& rounding) {
    const bits::Rounded result = bits::convert(a.number, rounding);
    return {result.value, a.inexact || result.inexact, a.undefined};
  }

  static Value select(const Term& condition, const Value& a, const Value& b) {
    return {bits::select(condition, a.number, b.number), ite(condition, a.inexact, b.inexact),
            ite(condition, a.undefined, b.undefined)};
  }

  Value define(const Link& link) {
    const Operation& operation = link.node->operation;
    if (const auto* literal = std::get_if<op::Literal>(&operation)) return define_literal(link, literal->value);
    if (!link.expanded) return define_variable(link);
    const auto* convert = std::get_if<op::Convert>(&operation);
    Value value = convert != nullptr ? define_convert(link, convert->rounding)
                                     : define_operation(link, std::get<op::Elementwise>(operation).function);
    if (seeks_value()) return value;
    query_.assume(value.inexact || bits::is_within(value.number, link.facts.computed));
    // The rules may know a node to be exact for a reason that is lost here.
    return link.exact() ? select(value.inexact, define_variable(link), value) : value;
  }

  Value define_literal(const Link& link, const Number& number) {
    const bool is_double = number.lo == number.hi;
    if (is_float(link.node->type)) {
      return given(f32(number.nearest), is_double && round_to(number.lo, Scalar::F32) == number.lo);
    }
    const auto whole = static_cast<int64_t>(round_to(number.nearest, Scalar::I64));
    return given(bits::integer(query_.context(), whole), is_double);
  }

  Value define_variable(const Link& link) {
    const Scalar type = link.node->type;
    Enclosure range = link.facts.computed;
    const bool is_held = link.on_grid() && (!is_float(type) || link.fits_f32());
    if (!is_held) {
      // Its value decides nothing, but it must have one: the range may hold no number of the sort.
      const Format& format = format_of(is_float(type) ? Scalar::F32 : type);
      range.lo = std::clamp(range.lo, format.lowest, format.highest);
      range.hi = std::clamp(range.hi, range.lo, format.highest);
      range.quantum = kNoQuantum;
    }
    // A search for a cause within the chain is not helped by one that it cannot steer.
    if (seeks_value() && range.lo <= range.hi) range.specials = kNoSpecial;
    if (seeks_value() && range.lo == range.hi) {
      return given(is_float(type) ? f32(range.lo) : bits::integer(query_.context(), static_cast<int64_t>(range.lo)),
                   true);
    }
    const Term number = bits::variable(query_, is_held || !is_float(type) ? type : Scalar::F32, range);
    return given(number, is_held && link.exact() && (range.specials & kNotANumber) == 0);
  }

  Value define_convert(const Link& link, const Rounding& rounding) {
    const Value& operand = values_.at(link.node->operands[0]);
    Value result = converted(operand, rounding);
    // A conversion between f32 and f64 may flush, like arithmetic.
    if ((rounding.type == Scalar::F64) != (chain_[link.node->operands[0]].node->type == Scalar::F64)) {
      result = doubted(result, may_flush(operand.number));
    }
    // If the operand may be held as a float, so may an integer made from it.
    return link.integral || is_float(rounding.type) ? result : doubted(result, converted(operand, {}).inexact);
  }

  Value define_operation(const Link& link, Function function) {
    const std::vector<NodeId>& ids = link.node->operands;
    const auto is_integer = [&](NodeId id) { return !is_float(chain_[id].node->type); };
    const bool on_integers =
        is_predicate(function) ? std::all_of(ids.begin(), ids.end(), is_integer) : !is_float(link.node->type);
    // Integers that come from a Convert of a float are floats again if it is skipped.
    const bool perhaps_in_f32 = on_integers && !chain_.always_on_integers(link);

    std::vector<Value> operands;
    for (const NodeId id : ids) {
      const bool is_branch = function == Function::Where && !operands.empty();
      const bool is_condition = function == Function::Where && operands.empty();
      const Value& value = values_.at(id);
      const Value as_float = converted(value, {});
      Value operand = on_integers || is_condition ? value : as_float;
      if (perhaps_in_f32) operand = doubted(operand, as_float.inexact);
      operands.push_back(is_branch ? operand : doubted(operand, may_flush(operand.number)));
    }
    if (function == Function::Where) {
      const Value chosen = select(!bits::is_zero(operands[0].number), operands[1], operands[2]);
      return {chosen.number, chosen.inexact || operands[0].inexact, chosen.undefined || operands[0].undefined};
    }
    Value result = apply(link, function, operands.front(), operands.back());
    if (perhaps_in_f32) result = doubted(result, converted(result, {}).inexact);
    if (on_integers && !is_predicate(function)) return converted(result, {.type = link.node->type});
    return doubted(result, may_flush(result.number));
  }

  // Whether a comparison of `a` and `b` may come out otherwise than the ideal. A literal that f32 does not hold is
  // read as something between itself and the nearest f32, so only that one f32 can fall on the wrong side of it.
  Term order_in_doubt(const Link& link, const Value& a, const Value& b) {
    const auto doubt = [&](NodeId id, const Value& operand) {
      const auto* literal = std::get_if<op::Literal>(&chain_[id].node->operation);
      if (literal == nullptr || operand.number.is_bv() || std::abs(literal->value.nearest) <= kLeastNormal ||
          round_to(literal->value.lo, Scalar::F32) != round_to(literal->value.hi, Scalar::F32)) {
        return operand.inexact;
      }
      return operand.inexact && bits::equal(a.number, b.number);
    };
    return doubt(link.node->operands.front(), a) || doubt(link.node->operands.back(), b);
  }

  // `b` is `a` again for a function of one operand.
  Value apply(const Link& link, Function function, const Value& a, const Value& b) {
    const Term& x = a.number;
    const Term& y = b.number;
    const Term undefined = a.undefined || b.undefined;
    const auto exactly = [&](const Term& number) { return Value{number, a.inexact || b.inexact, undefined}; };
    const auto rounded = [&](const bits::Rounded& result) { return doubted(exactly(result.value), result.inexact); };
    const auto compared = [&](const Term& holds) {
      return Value{bits::indicator(holds), order_in_doubt(link, a, b), undefined};
    };
    const auto first_if = [&](const Term& holds) {
      const Value chosen = select(holds, a, b);
      return Value{chosen.number, chosen.inexact || order_in_doubt(link, a, b), undefined};
    };
    const auto over_y = [&](const Value& result) {
      return Value{result.number, result.inexact || bits::is_zero(y), undefined || bits::is_zero(y)};
    };
    const auto whole = [&](Direction way) { return exactly(x.is_bv() ? x : bits::round_to_multiple(x, 0, way)); };
    // Even an approximation keeps a zero.
    const Term approximated = query_.truth(fast_) && !bits::is_zero(x);

    switch (function) {
      case Function::Negate: return exactly(bits::negate(x));
      case Function::Abs: return exactly(bits::absolute(x));
      case Function::Round: return whole(Direction::Nearest);
      case Function::Floor: return whole(Direction::Down);
      case Function::Ceil: return whole(Direction::Up);
      case Function::Min: return first_if(bits::less(x, y));
      case Function::Max: return first_if(bits::less(y, x));
      case Function::Not: return exactly(bits::indicator(bits::is_zero(x)));
      case Function::And: return exactly(bits::indicator(!bits::is_zero(x) && !bits::is_zero(y)));
      case Function::Or: return exactly(bits::indicator(!bits::is_zero(x) || !bits::is_zero(y)));
      case Function::Less: return compared(bits::less(x, y));
      case Function::LessEqual: return compared(bits::less(x, y) || bits::equal(x, y));
      case Function::Equal: return compared(bits::equal(x, y));
      case Function::NotEqual: return compared(!bits::equal(x, y));
      case Function::Add: return rounded(bits::add(x, y));
      case Function::Subtract: return rounded(bits::add(x, bits::negate(y)));
      case Function::Multiply: return rounded(bits::multiply(x, y));
      case Function::Power: return doubted(rounded(power(link, x)), query_.truth(!link.integral));
      case Function::Divide: return over_y(doubted(rounded(bits::divide(x, y)), approximated));
      case Function::Sqrt: return doubted(rounded(bits::square_root(x)), approximated);
      case Function::Rsqrt:
        return over_y(doubted(exactly(bits::divide(f32(1), bits::square_root(x).value).value), query_.truth(true)));
      case Function::FloorDivide: return over_y(exactly(bits::floor_divide(x, y)));
      case Function::Modulo: return over_y(exactly(bits::modulo(x, y)));
      case Function::Exp:
      case Function::Log:
      case Function::Log2:
      case Function::Tanh:
      case Function::Sigmoid:
      case Function::Erf:
      case Function::Softplus:
      case Function::Sin:
      case Function::Cos:
      case Function::Silu:
      case Function::Gelu:
      case Function::GeluTanh: return {staircase(link, function, x), query_.truth(true), undefined};
      case Function::Where: break;
    }
    TPCHECK_UNREACHABLE();
  }

  bits::Rounded power(const Link& link, const Term& base) {
    bits::Rounded result{base, query_.truth(false)};
    for (int n = chain_.small_exponent(*link.node).value(); n > 1; --n) {
      const bits::Rounded product = bits::multiply(result.value, base);
      result = {product.value, result.inexact || product.inexact};
    }
    return result;
  }

  // A library function, right at its samples. Between two it keeps the value of the inner one, so that what seems to
  // overflow really does. But it leaves its value at the centre at once, since that is often a pole of what follows.
  Term staircase(const Link& link, Function function, const Term& x) {
    const double centre = is_logarithm(function) ? 1 : 0;
    std::vector<Sample> points = samples(function, chain_[link.node->operands[0]].facts.computed, chain_.landmarks());
    std::stable_sort(points.begin(), points.end(), [&](const Sample& a, const Sample& b) {
      return std::abs(a.at - centre) < std::abs(b.at - centre);
    });
    const auto past = [&](const Sample& point, double side) {
      return f32(point.value + (point.at == centre ? side / 32 : 0));
    };
    Term result = past(points.front(), -1);
    for (const Sample& point : points) {
      if (point.at >= centre) result = ite(x > f32(point.at), past(point, 1), result);
      if (point.at <= centre) result = ite(x < f32(point.at), past(point, -1), result);
      result = ite(bits::equal(x, f32(point.at)), f32(point.value), result);
    }
    for (const double at : {0.0, kInfinity, -kInfinity}) {
      result = ite(bits::equal(x, f32(at)), f32(sample(function, at).value), result);
    }
    return ite(x.mk_is_nan() || (query_.truth(is_logarithm(function)) && x < f32(0)), f32(kNaN), result);
  }

  const Chain& chain_;
  Fault fault_;
  bool fast_;
  Query query_;
  std::map<NodeId, Value> values_;
};

}  // namespace

bool fits_circuit(const Chain& chain) {
  int size = 0;
  for (const auto& [id, link] : chain.links()) size += multipliers_in(link);
  return size <= kSizeLimit && !chain.is_too_large();
}

Search find_in_circuit(const Chain& chain, Fault fault, Inquiry& inquiry, double effort, Range range) {
  return inquiry.effort > 0 && fits_circuit(chain) ? Circuit(chain, fault, inquiry, effort).find(range) : Search{};
}

}  // namespace tpcheck::solver
