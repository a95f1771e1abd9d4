#include "program/statements.h"

#include <fmt/core.h>

#include <algorithm>

#include "program/algebra.h"
#include "program/capacity.h"
#include "program/types.h"

namespace tpcheck {
namespace {

using op::Function;

// Sets the claim's tensor and text, and gives the name by which the statement knows that tensor.
std::string read_subject(Statement& statement, Claim& claim, const Program& program, const NameScope& scope) {
  const std::string written = statement.peek().text;
  const Expr name = statement.atom(Token::Kind::Name, "a tensor's name");
  const Symbol symbol = name.kind == Expr::Kind::Name ? scope.find(name) : Symbol();
  claim.tensor = symbol.tensor;
  if (symbol.tensor < 0 || symbol.node < 0) {
    const char* what = symbol.tensor >= 0 ? "scratch" : symbol.formula ? "a dim" : "not a named tensor";
    throw InputError(name.location,
                     fmt::format("`{}` is {}: a claim is about a tensor that the program defines", written, what));
  }
  claim.text = statement.text(written, program.tensors[claim.tensor].name);
  return name.text;
}

bool reads(const Expr& expr, const std::string& name) {
  return expr.is_name(name) ||
         std::any_of(expr.items.begin(), expr.items.end(), [&](const Expr& item) { return reads(item, name); });
}

// absolute + relative * abs(y)
struct Limit {
  Formula absolute;
  Formula relative;
};

Limit limit_of(const Expr& expr, const std::string& name, const NameScope& scope) {
  if (!reads(expr, name)) return {scope.number(expr), 0};
  if (expr.is_call("abs") && expr.items.size() == 1 && expr.items[0].is_name(name)) return {0, 1};
  if (expr.is_operator(Function::Add)) {
    const Limit a = limit_of(expr.items[0], name, scope);
    const Limit b = limit_of(expr.items[1], name, scope);
    return {a.absolute + b.absolute, a.relative + b.relative};
  }
  if (expr.is_operator(Function::Multiply) || expr.is_operator(Function::Divide)) {
    const bool swapped = expr.function == Function::Multiply && reads(expr.items[1], name);
    if (const Expr& other = expr.items[swapped ? 0 : 1]; !reads(other, name)) {
      const Limit limit = limit_of(expr.items[swapped ? 1 : 0], name, scope);
      const Formula factor = scope.number(other);
      return {formula_of(expr.function, {limit.absolute, factor}), formula_of(expr.function, {limit.relative, factor})};
    }
  }
  throw InputError(expr.location, fmt::format("a limit has the form A or A + R * abs({})", name));
}

void read_limit(Statement& statement, Claim& claim, const std::string& name, const NameScope& scope, SizeSpace& sizes) {
  statement.expect("<=");
  const Expr expr = statement.expression();
  const Limit limit = claim.kind == Claim::Kind::Error ? limit_of(expr, name, scope) : Limit{scope.number(expr), 0};
  claim.first = limit.absolute;
  claim.second = limit.relative;
  for (const Formula& part : {claim.first, claim.second}) {
    if (const auto at = sizes.counterexample({part}, [&](const SizeBox& box) { return part.range(box).lo >= 0; }))
      throw InputError(expr.location,
                       fmt::format("the limit `{}` is negative or undefined{}", part.text(), sizes.when({part}, *at)));
  }
}

// `for N steps`, if that is next.
void read_horizon(Statement& statement, Claim& claim, const NameScope& scope, SizeSpace& sizes) {
  const Location location = statement.peek().location;
  if (!statement.accept("for")) return;
  if (claim.method == Claim::Method::Measure)
    throw InputError(location, "`for N steps` belongs to `prove`: a `measure` runs for the program's `steps`");
  claim.steps = read_steps(statement, scope, sizes);
  if (!statement.accept("step")) statement.expect("steps");
}

}  // namespace

DeclaredRange read_range(Statement& statement, const NameScope& scope, SizeSpace& sizes, const TensorDecl* tensor) {
  const Location location = statement.peek().location;
  statement.expect("[");
  const std::vector<Expr> ends = statement.items("]");
  if (ends.size() != 2)
    throw Miscount(location, fmt::format("a range is [LO, HI], and this has {} items", ends.size()));
  DeclaredRange range{scope.number(ends[0]), scope.number(ends[1])};
  const auto require = [&](const std::string& fault, const SizeSpace::BoxTest& holds) {
    if (const auto at = sizes.counterexample({range.lo, range.hi}, holds))
      throw InputError(location, fmt::format("the range [{}, {}] is empty{}{}", range.lo.text(), range.hi.text(),
                                             sizes.when({range.lo, range.hi}, *at), fault));
  };
  const Formula ordered = at_most(range.lo, range.hi);
  require(": its lower end is above its upper end", [&](const SizeBox& box) {
    return certainly(ordered, box) || range.lo.range(box).hi <= range.hi.range(box).lo ||
           range.lo.text() == range.hi.text();
  });
  if (tensor == nullptr) return range;
  require(tensor->blocks ? fmt::format(": no valid {} block lies within it", name_of(*tensor->blocks))
                         : fmt::format(": it holds no {} value", name_of(tensor->type.type)),
          [&](const SizeBox& box) {
            return admits_values({range.lo.range(box).hi, range.hi.range(box).lo}, *tensor);
          });
  return range;
}

Formula read_steps(Statement& statement, const NameScope& scope, SizeSpace& sizes) {
  const Expr expr = statement.expression();
  Formula steps = scope.integer(expr);
  for (const Formula& condition : {at_most(1, steps), at_most(steps, kMaxSteps)}) {
    if (const auto at = sizes.counterexample(condition))
      throw InputError(expr.location, fmt::format("the number of steps lies from 1 to {}, and this is {}{}", kMaxSteps,
                                                  steps.integer(*at), sizes.when({steps}, *at)));
  }
  return steps;
}

Claim read_claim(Statement& statement, Claim::Method method, const Program& program, const NameScope& scope,
                 SizeSpace& sizes) {
  Claim claim{.method = method, .location = statement.location()};
  if (statement.peek(1).is("in")) {
    claim.kind = Claim::Kind::InRange;
    read_subject(statement, claim, program, scope);
    statement.next();
    const DeclaredRange range = read_range(statement, scope, sizes, nullptr);
    claim.first = range.lo;
    claim.second = range.hi;
    read_horizon(statement, claim, scope, sizes);
    return claim;
  }
  const Location location = statement.peek().location;
  if (statement.accept("finite")) {
    claim.kind = Claim::Kind::Finite;
  } else if (statement.accept("exact")) {
    claim.kind = Claim::Kind::Exact;
  } else if (statement.accept("error")) {
    claim.kind = Claim::Kind::Error;
  } else if (statement.accept("rms_error")) {
    claim.kind = Claim::Kind::RmsError;
    if (method == Claim::Method::Prove)
      throw InputError(location, "`rms_error` depends on data: use `measure`, not `prove`");
  } else {
    statement.fail_expecting("a claim: finite(y), exact(y), y in [LO, HI], error(y) <= A or rms_error(y) <= A");
  }
  statement.expect("(");
  const std::string name = read_subject(statement, claim, program, scope);
  statement.expect(")");
  if (claim.kind == Claim::Kind::Error || claim.kind == Claim::Kind::RmsError)
    read_limit(statement, claim, name, scope, sizes);
  read_horizon(statement, claim, scope, sizes);
  return claim;
}

}  // namespace tpcheck
