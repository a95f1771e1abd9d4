#include <algorithm>
#include <iterator>
#include <map>

#include "program/term.h"

// The normal form of a formula: a polynomial with rational coefficients, in atoms that are integers. An atom is a dim,
// or a term that does not expand, such as min(N, 8).
namespace tpcheck {
namespace {

using op::Function;
using Term = Formula::Term;

// A formula that expands past these is left as written.
constexpr size_t kMaxMonomials = 32;
constexpr size_t kMaxDegree = 16;

bool atom_before(const Formula& a, const Formula& b) { return a.term().text < b.term().text; }

using Monomial = std::vector<Formula>;  // Sorted atoms.

// Highest degree first, then lexicographic. Multiplication keeps this order, as long division needs.
struct LeadingFirst {
  bool operator()(const Monomial& a, const Monomial& b) const {
    if (a.size() != b.size()) return a.size() > b.size();
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(), atom_before);
  }
};

using Polynomial = std::map<Monomial, mpq_class, LeadingFirst>;  // No coefficient is zero.

void add_term(Polynomial& sum, const Monomial& monomial, const mpq_class& coefficient) {
  if ((sum[monomial] += coefficient) == 0) sum.erase(monomial);
}

Polynomial constant(const mpq_class& value) { return value == 0 ? Polynomial() : Polynomial{{{}, value}}; }
Polynomial atom(const Formula& formula) { return {{{formula}, 1}}; }
bool is_constant(const Polynomial& p) { return p.empty() || p.begin()->first.empty(); }

// sum + a * b
Polynomial multiply_add(const Polynomial& a, const Polynomial& b, Polynomial sum = {}) {
  for (const auto& [left, x] : a) {
    for (const auto& [right, y] : b) {
      Monomial both;
      std::merge(left.begin(), left.end(), right.begin(), right.end(), std::back_inserter(both), atom_before);
      add_term(sum, both, x * y);
    }
  }
  return sum;
}

Polynomial scaled(const Polynomial& p, const mpq_class& factor) { return multiply_add(p, constant(factor)); }

mpz_class common_denominator(const Polynomial& p) {
  mpz_class result = 1;
  for (const auto& term : p) result = lcm(result, term.second.get_den());
  return result;
}

bool is_small(const Polynomial& p) {
  return p.size() <= kMaxMonomials && (p.empty() || p.begin()->first.size() <= kMaxDegree);
}

std::optional<Polynomial> exact_quotient(Polynomial rest, const Polynomial& divisor) {
  if (divisor.empty()) return std::nullopt;
  const auto& [lead, lead_coefficient] = *divisor.begin();
  Polynomial quotient;
  while (!rest.empty()) {
    const Monomial& top = rest.begin()->first;
    if (!is_small(quotient) || !std::includes(top.begin(), top.end(), lead.begin(), lead.end(), atom_before))
      return std::nullopt;
    Monomial factor;
    std::set_difference(top.begin(), top.end(), lead.begin(), lead.end(), std::back_inserter(factor), atom_before);
    const mpq_class coefficient = rest.begin()->second / lead_coefficient;
    add_term(quotient, factor, coefficient);
    rest = multiply_add({{factor, -coefficient}}, divisor, std::move(rest));
  }
  return quotient;
}

Formula written_out(const Polynomial& p) {
  if (const mpz_class denominator = common_denominator(p); denominator != 1)
    return unsimplified(Function::Divide, {written_out(scaled(p, denominator)), constant_formula(denominator)});
  std::optional<Formula> sum;
  for (const int sign : {1, -1}) {
    for (const auto& [monomial, coefficient] : p) {
      if (sgn(coefficient) != sign) continue;
      const mpq_class factor = sum ? abs(coefficient) : coefficient;
      const bool bare = factor == 1 && !monomial.empty();
      Formula term = bare ? monomial[0] : constant_formula(factor);
      for (size_t i = bare ? 1 : 0; i < monomial.size(); ++i)
        term = unsimplified(Function::Multiply, {term, monomial[i]});
      sum = sum ? unsimplified(sign > 0 ? Function::Add : Function::Subtract, {*sum, term}) : term;
    }
  }
  return sum.value_or(0);
}

mpz_class floored(const mpq_class& a, const mpz_class& b) {
  mpz_class quotient;
  mpz_fdiv_q(quotient.get_mpz_t(), a.get_num_mpz_t(), b.get_mpz_t());
  return quotient;
}

// For integer polynomials and c > 0: (c q + r) // c = q + r // c, and (g r + k) // (g c) = (r + k // g) // c.
Polynomial floor_quotient(const Polynomial& p, const mpz_class& divisor) {
  Polynomial quotient;
  Polynomial rest;
  mpz_class common = divisor;
  for (const auto& [monomial, coefficient] : p) {
    const mpz_class part = floored(coefficient, divisor);
    const mpz_class remainder = coefficient.get_num() - part * divisor;
    add_term(quotient, monomial, part);
    if (!monomial.empty()) common = gcd(common, remainder);
    add_term(rest, monomial, remainder);
  }
  if (is_constant(rest)) return quotient;
  Polynomial reduced;
  for (const auto& [monomial, coefficient] : rest) add_term(reduced, monomial, floored(coefficient, common));
  const mpz_class reduced_divisor = divisor / common;
  add_term(quotient, {unsimplified(Function::FloorDivide, {written_out(reduced), constant_formula(reduced_divisor)})},
           1);
  return quotient;
}

Polynomial floor_quotient(const Polynomial& a, const Polynomial& b) {
  if (const auto exact = exact_quotient(a, b)) {
    const mpz_class denominator = common_denominator(*exact);
    return floor_quotient(scaled(*exact, denominator), denominator);
  }
  return atom(unsimplified(Function::FloorDivide, {written_out(a), written_out(b)}));
}

std::optional<Polynomial> polynomial_power(const Polynomial& base, const Polynomial& exponent) {
  if (!is_constant(exponent) || common_denominator(exponent) != 1) return std::nullopt;
  const mpq_class count = exponent.empty() ? 0 : exponent.begin()->second;
  if (count < 0 || count > kMaxDegree) return std::nullopt;
  Polynomial result = constant(1);
  for (int i = 0; i < count && is_small(result); ++i) result = multiply_add(result, base);
  return result;
}

std::optional<Polynomial> combine(Function function, const std::vector<Polynomial>& x) {
  switch (function) {
    case Function::Negate: return scaled(x[0], -1);
    case Function::Add: return multiply_add(x[1], constant(1), x[0]);
    case Function::Subtract: return multiply_add(x[1], constant(-1), x[0]);
    case Function::Multiply: return multiply_add(x[0], x[1]);
    case Function::Divide: return exact_quotient(x[0], x[1]);
    case Function::Floor: return floor_quotient(x[0], constant(1));
    case Function::FloorDivide: return floor_quotient(x[0], x[1]);
    case Function::Modulo: return multiply_add(floor_quotient(x[0], x[1]), scaled(x[1], -1), x[0]);
    case Function::Power: return polynomial_power(x[0], x[1]);
    default: return std::nullopt;
  }
}

std::optional<Polynomial> expand(const Formula& formula) {
  const Term& term = formula.term();
  if (term.reads == 0) {
    const auto value = exact_constant(formula);
    return value ? std::optional(constant(*value)) : std::nullopt;
  }
  std::vector<Polynomial> operands;
  for (const Formula& operand : term.operands) {
    if (auto expanded = expand(operand)) operands.push_back(std::move(*expanded));
  }
  if (term.kind == Term::Kind::Apply && operands.size() == term.operands.size()) {
    if (auto result = combine(term.function, operands); result && is_small(*result)) return result;
  }
  return term.whole ? std::optional(atom(formula)) : std::nullopt;
}

// p + q // c = (c p + q) // c, and p - q // c = (c p - q + c - 1) // c. So N - N // 2 can read N once.
std::optional<Formula> as_one_quotient(Polynomial p, const Monomial& monomial, const mpq_class& sign) {
  if (monomial.size() != 1 || abs(sign) != 1 || common_denominator(p) != 1) return std::nullopt;
  const Term& quotient = monomial[0].term();
  if (quotient.kind != Term::Kind::Apply || quotient.function != Function::FloorDivide) return std::nullopt;
  const Term& divisor = quotient.operands[1].term();
  const auto dividend = expand(quotient.operands[0]);
  if (!dividend || common_denominator(*dividend) != 1 || !divisor.whole || divisor.constant <= 0) return std::nullopt;
  p.erase(monomial);
  p = multiply_add(*dividend, constant(sign), scaled(p, divisor.constant));
  if (sign < 0) add_term(p, {}, divisor.constant - 1);
  return unsimplified(Function::FloorDivide, {written_out(p), quotient.operands[1]});
}

}  // namespace

std::vector<Formula> normal_forms(const Formula& formula) {
  const auto polynomial = expand(formula);
  if (!polynomial) return {};
  std::vector<Formula> forms = {written_out(*polynomial)};
  for (const auto& [monomial, coefficient] : *polynomial) {
    if (auto form = as_one_quotient(*polynomial, monomial, coefficient)) forms.push_back(std::move(*form));
  }
  return forms;
}

}  // namespace tpcheck
