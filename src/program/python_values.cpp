#include "program/python_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "program/signature.h"

namespace tpcheck {
namespace {

using Value = Launch::PythonValue;

// In the order of `Scalar`.
constexpr auto kTritonTypes =
    std::to_array<std::string_view>({"float64", "float32", "float32", "float16", "bfloat16", "float8e4nv", "float8e5",
                                     "int8", "uint8", "int16", "int32", "int64", "int1"});
static_assert(kTritonTypes.size() == kFormats.size());

bool is_condition(const Expr& expr) {
  return truth_of(expr) || (expr.kind == Expr::Kind::Operator && gives_bool(expr.function));
}

class ValueReader {
 public:
  ValueReader(Launch& launch, Draft& draft, const std::function<Launch::Argument(const Expr&)>& argument)
      : launch_(launch), draft_(draft), argument_(argument) {}

  Value read(const Expr& expr) {
    if (expr.kind == Expr::Kind::String) return {.kind = Value::Kind::String, .text = expr.text};
    if (const std::optional<std::string> code = code_for(expr)) return {.kind = Value::Kind::Code, .text = *code};
    if (expr.kind == Expr::Kind::Set) throw InputError(expr.location, "a Triton kernel takes a tuple, and no struct");
    if (expr.is_sequence()) {
      Value tuple = {.kind = Value::Kind::Tuple};
      for (const Expr& item : expr.items) tuple.items.push_back(read(item));
      return tuple;
    }
    Launch::Argument& argument = launch_.arguments.emplace_back(argument_(expr));
    if (std::holds_alternative<Launch::StructArgument>(argument))
      throw InputError(expr.location, "a Triton kernel takes no vector type");
    return {.kind = kind_of(expr, argument), .argument = static_cast<int>(launch_.arguments.size() - 1)};
  }

 private:
  std::optional<std::string> code_for(const Expr& expr) const {
    if (expr.is_call("python")) {
      if (expr.items.size() != 1 || expr.items[0].kind != Expr::Kind::String)
        throw InputError(expr.location, R"(`python` takes an expression in quotes: python("relu"))");
      return expr.items[0].text;
    }
    if (expr.kind != Expr::Kind::Name || draft_.names.lookup(expr) != nullptr) return std::nullopt;
    if (expr.text == "None" || expr.text.starts_with("tl.")) return expr.text;
    const std::optional<Scalar> type = scalar_named(expr.text);
    return type ? std::optional(fmt::format("tl.{}", kTritonTypes[static_cast<size_t>(*type)])) : std::nullopt;
  }

  // As in Python, `1.0` and what is computed from it are floats, unless they are rounded.
  bool has_float_literal(const Expr& expr) const {
    if (expr.kind == Expr::Kind::Number) return !is_integer_arithmetic(expr);
    if (expr.kind == Expr::Kind::Name && !truth_of(expr)) {
      const NodeId node = draft_.scope.find(expr).node;
      return node >= 0 && std::holds_alternative<op::Literal>(draft_.program.nodes[node].operation) &&
             is_float(draft_.program.nodes[node].type);
    }
    return !expr.is_call("floor") && !expr.is_call("ceil") && !expr.is_call("round") && !is_condition(expr) &&
           std::ranges::any_of(expr.items, [&](const Expr& item) { return has_float_literal(item); });
  }

  Value::Kind kind_of(const Expr& expr, const Launch::Argument& argument) const {
    if (const auto* typed = std::get_if<Launch::TypedArgument>(&argument)) {
      if (typed->type == Scalar::Bool) return Value::Kind::Bool;
      if (is_float(typed->type)) return Value::Kind::Real;
      if (std::holds_alternative<Formula>(typed->value)) draft_.scope.integer(expr.items[0], launch_.when.value_or(1));
      return Value::Kind::Integer;
    }
    if (expr.is_name("null") || !draft_.scope.is_formula(expr)) return Value::Kind::Tensor;
    if (is_condition(expr)) return Value::Kind::Bool;
    if (has_float_literal(expr)) return Value::Kind::Real;
    try {
      draft_.scope.integer(expr, launch_.when.value_or(1));
      return Value::Kind::Integer;
    } catch (const LocatedError&) {
      return Value::Kind::Real;
    }
  }

  Launch& launch_;
  Draft& draft_;
  const std::function<Launch::Argument(const Expr&)>& argument_;
};

}  // namespace

std::vector<Value> read_python_values(const std::vector<Expr>& exprs, Launch& launch, Draft& draft,
                                      const std::function<Launch::Argument(const Expr&)>& argument) {
  ValueReader reader(launch, draft, argument);
  std::vector<Value> values;
  std::set<std::string> keywords;
  for (const Expr& expr : exprs) {
    if (expr.keyword.empty() && !keywords.empty())
      throw InputError(expr.location, "an argument without a name cannot follow one with a name");
    if (!expr.keyword.empty() && !keywords.insert(expr.keyword).second)
      throw InputError(expr.location, fmt::format("`{}` is given twice", expr.keyword));
    values.push_back(reader.read(expr));
    values.back().keyword = expr.keyword;
  }
  return values;
}

}  // namespace tpcheck
