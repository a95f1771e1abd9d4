#include "program/algebra.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>

#include "core/error.h"
#include "program/capacity.h"
#include "program/signature.h"
#include "program/term.h"

namespace tpcheck {
namespace {

using op::Function;
using Term = Formula::Term;

Formula make(Term term) { return Formula(std::make_shared<const Term>(std::move(term))); }

Term constant_term(const mpq_class& value, std::string text) {
  const bool whole = value.get_den() == 1;
  const bool small = whole && mpz_sizeinbase(value.get_num_mpz_t(), 2) <= 53;
  return {.constant = value,
          .small_integer = small ? value.get_d() : kNaN,
          .text = std::move(text),
          .precedence = value < 0 ? kSignPrecedence : kAtomPrecedence,
          .whole = whole};
}

bool is_quotient_of_integers(const Term& term) {
  return term.kind == Term::Kind::Apply && term.function == Function::Divide && term.operands[0].term().whole &&
         term.operands[1].term().whole;
}

bool gives_integer(Function function, const std::vector<Formula>& operands) {
  if (gives_bool(function) || function == Function::Floor || function == Function::Ceil ||
      function == Function::Round || function == Function::FloorDivide)
    return true;
  if (function == Function::Power) {
    const Term& exponent = operands[1].term();
    if (exponent.kind == Term::Kind::Apply || exponent.constant < 0) return false;
  }
  return keeps_integers(function) &&
         std::all_of(operands.begin(), operands.end(), [](const Formula& operand) { return operand.term().whole; });
}

bool is_rational(Function function, const std::vector<Formula>& operands) {
  if (function == Function::Power) return operands[1].term().whole;
  return function == Function::Divide || gives_bool(function) || keeps_integers(function);
}

// Drops a term of 0 or a factor of 1, and subtracts in place of adding a negative constant.
std::optional<Formula> shortcut(Function function, const std::vector<Formula>& operands) {
  if (function != Function::Add && function != Function::Multiply) return std::nullopt;
  for (const int side : {1, 0}) {
    const Term& term = operands[side].term();
    if (term.kind != Term::Kind::Constant) continue;
    if (term.constant == (function == Function::Add ? 0 : 1)) return operands[1 - side];
    if (function == Function::Add && term.constant < 0) return operands[1 - side] - constant_formula(-term.constant);
  }
  return std::nullopt;
}

std::string written_call(const Signature& signature, const std::vector<Formula>& operands) {
  const int level = signature.precedence;
  const auto operand = [&](size_t index, int least) {
    const Term& term = operands[index].term();
    return term.precedence < least ? "(" + term.text + ")" : term.text;
  };
  if (level == kAtomPrecedence) {
    std::string list = operand(0, 0);
    for (size_t i = 1; i < operands.size(); ++i) list += ", " + operand(i, 0);
    return fmt::format("{}({})", signature.name, list);
  }
  if (operands.size() == 1) return (level == kSignPrecedence ? "-" : "not ") + operand(0, level);
  if (level == kPowerPrecedence) return operand(0, level + 1) + "^" + operand(1, kSignPrecedence);
  const int left = level == kComparisonPrecedence ? level + 1 : level;
  return fmt::format("{} {} {}", operand(0, left), signature.name, operand(1, level + 1));
}

}  // namespace

Formula::Formula(int64_t value) : Formula(make(constant_term(value, std::to_string(value)))) {}

Formula constant_formula(const mpq_class& value) {
  if (value.get_den() == 1) return make(constant_term(value, value.get_str()));
  return unsimplified(Function::Divide, {constant_formula(value.get_num()), constant_formula(value.get_den())});
}

Formula infinite_formula(int sign) {
  Term term = constant_term(sign, sign < 0 ? "-inf" : "inf");
  term.kind = Term::Kind::Infinity;
  term.whole = false;
  return make(std::move(term));
}

Formula literal_formula(std::string_view text) {
  if (text == "inf") return infinite_formula(1);
  const size_t mark = std::min(text.find_first_of("eE"), text.size());
  int exponent = 0;
  if (mark < text.size()) {
    const char* first = &text[text[mark + 1] == '+' ? mark + 2 : mark + 1];
    const bool fits = std::from_chars(first, text.data() + text.size(), exponent).ec == std::errc();
    if (!fits || exponent > kMaxLiteralExponent || exponent < -kMaxLiteralExponent)
      throw InputError({}, fmt::format("a number's exponent is limited to {} either way", kMaxLiteralExponent));
  }
  std::string digits(text.substr(0, mark));
  if (const size_t point = digits.find('.'); point != std::string::npos) {
    digits.erase(point, 1);
    exponent -= static_cast<int>(digits.size() - point);
  }
  if (digits.size() > kMaxLiteralDigits)
    throw InputError({}, fmt::format("a number is limited to {} digits", kMaxLiteralDigits));
  mpz_class scale;
  mpz_ui_pow_ui(scale.get_mpz_t(), 10, std::abs(exponent));
  const mpq_class significand(digits, 10);
  return make(constant_term(exponent < 0 ? mpq_class(significand / scale) : significand * scale, std::string(text)));
}

Formula dim_formula(int dim, const std::string& name) {
  return make(
      {.kind = Term::Kind::Dim, .dim = dim, .text = name, .precedence = kAtomPrecedence, .whole = true, .reads = 1});
}

bool formula_has(Function function) {
  return function != Function::Sigmoid && function != Function::Silu && function != Function::Softplus &&
         function != Function::Gelu && function != Function::GeluTanh;
}

Formula unsimplified(Function function, std::vector<Formula> operands) {
  const Signature& signature = signature_of(function);
  Term term{.kind = Term::Kind::Apply,
            .function = function,
            .text = written_call(signature, operands),
            .precedence = signature.precedence,
            .whole = gives_integer(function, operands),
            .exact = is_rational(function, operands)};
  for (const Formula& operand : operands) {
    term.exact = term.exact && operand.term().exact;
    term.size += operand.term().size;
    term.reads += operand.term().reads;
  }
  term.operands = std::move(operands);
  return make(std::move(term));
}

Formula formula_of(Function function, std::vector<Formula> operands) {
  const Term& first = operands[0].term();
  if (function == Function::Negate && first.kind == Term::Kind::Infinity) return infinite_formula(-sgn(first.constant));
  if ((function == Function::Floor || function == Function::Ceil) && is_quotient_of_integers(first)) {
    const Formula& a = first.operands[0];
    const Formula& b = first.operands[1];
    if (function == Function::Floor) return floor_divide(a, b);
    return b.term().constant > 0 ? floor_divide(a + b - 1, b) : 0 - floor_divide(0 - a, b);
  }
  if (const auto shorter = shortcut(function, operands)) return *shorter;
  Formula best = unsimplified(function, std::move(operands));
  if (best.term().size > kMaxFormulaTerms)
    throw InputError({}, fmt::format("a formula of dims is limited to {} terms", kMaxFormulaTerms));
  if (best.term().reads == 0) {
    const auto value = exact_constant(best);
    return value && value->get_den() == 1 ? constant_formula(*value) : best;
  }
  const auto cost = [](const Formula& formula) { return std::pair(formula.term().reads, formula.term().size); };
  for (const Formula& form : normal_forms(best)) {
    if (cost(form) < cost(best)) best = form;
  }
  return best;
}

Formula operator+(const Formula& a, const Formula& b) { return formula_of(Function::Add, {a, b}); }
Formula operator-(const Formula& a, const Formula& b) { return formula_of(Function::Subtract, {a, b}); }
Formula operator*(const Formula& a, const Formula& b) { return formula_of(Function::Multiply, {a, b}); }
Formula floor_divide(const Formula& a, const Formula& b) { return formula_of(Function::FloorDivide, {a, b}); }

Formula product(const std::vector<Formula>& factors) {
  return std::accumulate(factors.begin(), factors.end(), Formula(1), std::multiplies<>());
}

// A difference lets common terms cancel.
Formula equal(const Formula& a, const Formula& b) {
  return a.text() == b.text() ? 1 : formula_of(Function::Equal, {a - b, 0});
}
Formula at_most(const Formula& a, const Formula& b) { return formula_of(Function::LessEqual, {0, b - a}); }

Formula is_integer(const Formula& formula) {
  return formula.term().whole ? is_defined(formula) : equal(formula, formula_of(Function::Floor, {formula}));
}

Formula is_defined(const Formula& formula) {
  return formula.term().kind == Term::Kind::Infinity ? 1 : unsimplified(Function::Or, {formula, 1});
}

bool may_be_undecidable(const Formula& formula) {
  const Term& term = formula.term();
  if (term.exact) return false;
  const bool jumps = term.whole || term.function == Function::Modulo ||
                     (term.function == Function::Where && !term.operands[0].term().exact);
  return jumps || std::any_of(term.operands.begin(), term.operands.end(), may_be_undecidable);
}

Formula as_integer(const Formula& formula) {
  if (formula.term().whole) return formula;
  if (is_quotient_of_integers(formula.term())) return formula_of(Function::Floor, {formula});
  for (const Formula& form : normal_forms(formula)) {
    if (form.term().whole || is_quotient_of_integers(form.term())) return as_integer(form);
  }
  return formula_of(Function::Round, {formula});
}

}  // namespace tpcheck
