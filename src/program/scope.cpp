#include "program/scope.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "program/algebra.h"
#include "program/signature.h"

namespace tpcheck {
namespace {

using op::Function;

std::optional<Function> formula_function(std::string_view name) {
  const Signature* signature = find_function(name);
  const auto* function = signature != nullptr ? std::get_if<Function>(&signature->meaning) : nullptr;
  return function != nullptr && formula_has(*function) ? std::optional(*function) : std::nullopt;
}

}  // namespace

bool NameScope::is_formula(const Expr& expr) const {
  if (expr.kind == Expr::Kind::Number || truth_of(expr)) return true;
  if (expr.kind == Expr::Kind::Name) return find(expr).formula.has_value();
  if (expr.kind == Expr::Kind::Call ? !formula_function(expr.text) : expr.kind != Expr::Kind::Operator) return false;
  return std::all_of(expr.items.begin(), expr.items.end(), [&](const Expr& item) { return is_formula(item); });
}

Formula NameScope::formula(const Expr& expr) const {
  if (const auto truth = truth_of(expr)) return *truth ? 1 : 0;
  switch (expr.kind) {
    case Expr::Kind::Number: return literal_formula(expr.text);
    case Expr::Kind::Call: return call(expr);
    case Expr::Kind::Name:
      if (const Symbol& symbol = find(expr); symbol.formula) return *symbol.formula;
      throw InputError(expr.location,
                       fmt::format("`{}` is a tensor: only numbers and dims can be used here", expr.text));
    case Expr::Kind::Operator: {
      std::vector<Formula> operands(expr.items.size());
      std::transform(expr.items.begin(), expr.items.end(), operands.begin(), [&](const Expr& e) { return formula(e); });
      return formula_of(expr.function, std::move(operands));
    }
    default: throw Miscount(expr.location, "expected one number, or a formula of dims");
  }
}

Formula NameScope::call(const Expr& expr) const {
  const auto function = formula_function(expr.text);
  if (!function)
    throw InputError(expr.location, fmt::format("`{}` cannot be used in a formula of numbers and dims", expr.text));
  const Arguments arguments(expr, signature_of(*function).parameters);
  std::vector<Formula> operands(arguments.size());
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = formula(arguments[i]);
  return formula_of(*function, std::move(operands));
}

void NameScope::require(const Formula& condition, const Formula& guard, const Formula& subject,
                        const Location& location, std::string_view fault) const {
  const bool guarded = guard.text() != "1";
  if (const auto sizes =
          sizes_.counterexample(guarded ? formula_of(Function::Where, {guard, condition, 1}) : condition))
    throw InputError(location, fmt::format("`{}` {}{}", subject.text(), fault, sizes_.when({subject}, *sizes)));
}

Formula NameScope::number(const Expr& expr, const Formula& guard) const {
  Formula result = formula(expr);
  require(is_defined(result), guard, result, expr.location, "is undefined or too large");
  const auto decided = [&](const SizeBox& box) {
    const Range range = result.range(box);
    return range.hi <= std::nextafter(range.lo, kInfinity) || certainly(equal(guard, 0), box);
  };
  if (const auto sizes = may_be_undecidable(result) ? sizes_.counterexample({result, guard}, decided) : std::nullopt)
    throw Unsupported(expr.location, fmt::format("`{}` is too near a jump to evaluate{}: write it in exact arithmetic",
                                                 result.text(), sizes_.when({result}, *sizes)));
  return result;
}

Formula NameScope::integer(const Expr& expr, const Formula& guard) const {
  const Formula result = number(expr, guard);
  require(is_integer(result), guard, result, expr.location, "is not an integer");
  Formula whole = as_integer(result);
  require(at_most(formula_of(Function::Abs, {whole}), INT64_MAX / 2), guard, result, expr.location, "is too large");
  return whole;
}

std::vector<Formula> NameScope::integers(const std::vector<Expr>& exprs, const Formula& guard) const {
  std::vector<Formula> result;
  for (const Expr& expr : exprs) {
    const bool spliced = expr.closed && expr.kind == Expr::Kind::List;
    const std::vector<Formula> part = spliced ? integers(expr.items, guard) : std::vector{integer(expr, guard)};
    result.insert(result.end(), part.begin(), part.end());
  }
  return result;
}

bool NameScope::is_fixed(const Formula& integer) const {
  return sizes_.always(equal(integer, integer.integer(sizes_.smallest())));
}

Number NameScope::fixed_number(const Expr& expr) const {
  const Formula result = number(expr);
  Number value = result.value(sizes_.smallest());
  const auto same = [&](const SizeBox& box) {
    const Range range = result.range(box);
    return range.lo == value.lo && range.hi == value.hi;
  };
  if (!dims_in({result}).empty() && sizes_.counterexample({result}, same))
    throw InputError(expr.location, fmt::format("`{}` must be the same at every size", result.text()));
  return value;
}

int64_t NameScope::fixed_integer(const Expr& expr) const {
  fixed_number(expr);
  return integer(expr).integer(sizes_.smallest());
}

int NameScope::axis(const Expr& expr, const SymbolicShape& shape) const {
  const int64_t index = fixed_integer(expr);
  const int64_t rank = std::ssize(shape);
  if (index < -rank || index >= rank)
    throw InputError(expr.location,
                     fmt::format("{} has no axis {}", rank == 0 ? "a scalar" : "the shape " + to_string(shape), index));
  return static_cast<int>(index < 0 ? index + rank : index);
}

std::optional<bool> truth_of(const Expr& expr) {
  if (expr.is_name("true") || expr.is_name("True")) return true;
  if (expr.is_name("false") || expr.is_name("False")) return false;
  return std::nullopt;
}

bool flag(const Expr& expr) {
  const auto truth = truth_of(expr);
  if (!truth) throw InputError(expr.location, fmt::format("expected `true` or `false`, found `{}`", expr.text));
  return *truth;
}

}  // namespace tpcheck
