#include "program/lowering.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/overloaded.h"
#include "program/spelling.h"
#include "program/types.h"

namespace tpcheck {
namespace {

using op::Function;

bool is_literal(const Expr& expr) {
  return expr.kind == Expr::Kind::Number || (expr.is_operator(Function::Negate) && is_literal(expr.items[0]));
}

// The rounding that an argument permits, unless the accumulator loses as much.
std::optional<Rounding> coarser_than(Scalar acc, const Arguments& arguments, std::string_view name) {
  const Expr& type = arguments[name];
  if (type.is_absent()) return std::nullopt;
  const Rounding rounding = rounding_of(type);
  if (holds(rounding.type, acc) && !rounding.saturate &&
      (name == "partials" || rounding.mode == Rounding::Mode::Nearest))
    return std::nullopt;
  if (!is_float(rounding.type) || !holds(acc, rounding.type) || !is_float(acc)) {
    throw InputError(type.location, fmt::format("`{} = {}` must be a float type whose values `acc = {}` holds", name,
                                                to_string(rounding), name_of(acc)));
  }
  return rounding;
}

op::Accumulation accumulation_of(const Arguments& arguments, const NameScope& scope) {
  if (!arguments.has("acc")) return {};
  const Expr& acc = arguments["acc"];
  op::Accumulation accumulation = {
      .order = static_cast<op::Order>(choice(arguments["order"], {"any", "sequential", "pairwise"}, "an order")),
      .in_tensor_core = acc.is_word("tensor_core")};
  if (!accumulation.in_tensor_core) accumulation.acc = rounding_of(acc);
  accumulation.partials = coarser_than(accumulation.acc.type, arguments, "partials");
  accumulation.products = coarser_than(accumulation.acc.type, arguments, "products");
  if (accumulation.in_tensor_core && !arguments.has("chunk"))
    throw InputError(acc.location, "`acc = tensor_core` is for matmul, attention, sum, mean and cumsum");
  if (!arguments.has("chunk") || arguments["chunk"].is_absent()) return accumulation;
  const Expr& chunk = arguments["chunk"];
  if (!accumulation.in_tensor_core)
    throw InputError(chunk.location, "`chunk` needs `acc = tensor_core`; for the parts of another sum, use `partials`");
  accumulation.chunk = scope.fixed_integer(chunk);
  if (*accumulation.chunk < 1) throw InputError(chunk.location, "a `chunk` has at least 1 term");
  return accumulation;
}

bool empty_is_any(const Arguments& arguments) {
  return arguments.has("empty") && choice(arguments["empty"], {"zeros", "any"}, "a result for an empty row") == 1;
}

}  // namespace

bool is_integer_arithmetic(const Expr& expr) {
  if (expr.kind == Expr::Kind::Number) return expr.text.find_first_not_of("0123456789") == std::string::npos;
  return expr.kind == Expr::Kind::Operator && keeps_integers(expr.function) &&
         std::all_of(expr.items.begin(), expr.items.end(), is_integer_arithmetic);
}

Graph& Lowering::at(const Expr& expr) {
  graph_.set_location(expr.location);
  return graph_;
}

NodeId Lowering::value(const Expr& expr) {
  if (const bool integer = is_integer_arithmetic(expr) || truth_of(expr); integer || is_literal(expr)) {
    const Number number = scope_.fixed_number(expr);
    if (number.lo != number.hi && (std::isinf(number.lo) || std::isinf(number.hi)))
      at(expr).fail("this number is past the range of f64; infinity is written `inf`");
    return at(expr).literal(number, integer && !number.ratio.empty() && number.ratio.find('/') == std::string::npos);
  }
  switch (expr.kind) {
    case Expr::Kind::Name: return named(expr);
    case Expr::Kind::Call: return call(expr);
    case Expr::Kind::List: return stacked(expr);
    case Expr::Kind::Index: return indexed(expr);
    case Expr::Kind::Operator: {
      const std::vector<NodeId> operands = values(expr.items);
      return at(expr).elementwise(expr.function, operands);
    }
    case Expr::Kind::String: throw InputError(expr.location, "expected a tensor or a number, found a string");
    default: break;
  }
  if (expr.closed && expr.text != "(")
    at(expr).fail(fmt::format("`{}` gives {} results, and one is needed here", expr.text, expr.items.size()));
  throw Miscount(expr.location, "expected one tensor or number; a list of values goes in square brackets");
}

std::vector<NodeId> Lowering::values(const std::vector<Expr>& exprs) {
  std::vector<NodeId> nodes;
  nodes.reserve(exprs.size());
  for (const Expr& expr : exprs) nodes.push_back(value(expr));
  return nodes;
}

NodeId Lowering::named(const Expr& name) {
  const Symbol& symbol = scope_.find(name);
  reads.emplace(symbol.tensor, name.location);
  if (symbol.node >= 0) return symbol.node;
  if (symbol.formula) return at(name).dim_value(*symbol.formula);
  throw InputError(name.location, fmt::format("`{}` is scratch, which only launches can read", name.text));
}

Symbol Lowering::symbol(const Expr& expr) {
  if (expr.kind == Expr::Kind::Name && !truth_of(expr)) return scope_.find(expr);
  Symbol result{.node = value(expr), .is_quant = expr.is_call("quant")};
  if (!result.is_quant) return result;
  const Arguments arguments(expr, signature_of(Form::Quant).parameters);
  if (const Expr& operand = arguments["x"]; operand.kind == Expr::Kind::Name) result.quantized = symbol(operand).tensor;
  return result;
}

NodeId Lowering::stacked(const Expr& list) {
  if (list.items.empty()) throw InputError(list.location, "the list is empty");
  std::vector<NodeId> parts = values(list.items);
  for (NodeId& part : parts) part = at(list).insert_axis(part, 0);
  return at(list).concat(parts, 0);
}

NodeId Lowering::indexed(const Expr& expr) {
  NodeId x = value(expr.items[0]);
  const auto count = [&](auto test) { return std::count_if(expr.items.begin() + 1, expr.items.end(), test); };
  const auto ellipses = count([](const Expr& item) { return item.kind == Expr::Kind::Ellipsis; });
  const auto slices = count([](const Expr& item) { return item.kind == Expr::Kind::Slice; });
  const auto indices = count([](const Expr& item) { return !item.is_name("None"); }) - ellipses - slices;
  const auto skipped = static_cast<int>(graph_.rank(x) - slices - indices);
  if (ellipses > 1) at(expr).fail("a subscript has at most one `...`");
  if (skipped < 0)
    at(expr).fail(
        fmt::format("{} subscripts are too many for the shape {}", slices + indices, to_string(graph_.shape(x))));

  const auto bound = [&](const Expr& end) {
    return end.is_absent() ? std::nullopt : std::optional(scope_.integer(end));
  };
  int axis = 0;
  for (const Expr& item : std::span(expr.items).subspan(1)) {
    if (item.kind == Expr::Kind::Ellipsis) {
      axis += skipped;
    } else if (item.is_name("None")) {
      x = at(item).insert_axis(x, axis++);
    } else if (item.kind == Expr::Kind::Slice) {
      const auto start = bound(item.items[0]);
      const auto stop = bound(item.items[1]);
      x = at(item).slice(x, axis++, start, stop, item.items[2].is_absent() ? 1 : scope_.fixed_integer(item.items[2]));
    } else if (scope_.is_formula(item)) {
      x = at(item).element(x, axis, scope_.integer(item));
    } else {
      // With a second index, NumPy would pair the two and might move their axes.
      if (indices > 1) at(item).fail("a tensor must be the only index of a subscript: use `gather` for each axis");
      const NodeId index = value(item);
      x = at(item).gather(x, index, axis);
      axis += graph_.rank(index);
    }
  }
  return x;
}

NodeId Lowering::call(const Expr& expr) {
  if (const auto format = block_format_named(expr.text))
    return quantize(expr, Arguments(expr, "x")[0], *format, op::Quantize::Use::Permitted);
  if (scalar_named(expr.text)) {
    if (expr.items.empty()) at(expr).fail(fmt::format("the operand is missing: the form is {}(x)", expr.text));
    const NodeId x = value(expr.items[0]);
    return at(expr).convert(x, rounding_of(expr, 1));
  }
  const Signature* signature = find_function(expr.text);
  if (signature == nullptr) {
    at(expr).fail(fmt::format("`{}` is not an operation{}", expr.text, suggestion(expr.text, names_.callable())));
  }
  if ((expr.text == "min" || expr.text == "max") &&
      (expr.items.size() == 1 || (expr.items.size() > 1 && expr.items[1].keyword == "axis")))
    at(expr).fail(fmt::format("`{0}` compares two operands; along an axis, use `a{0}`", expr.text));
  const Arguments arguments(expr, signature->parameters);
  return std::visit(Overloaded{
                        [&](Function function) { return elementwise(expr, function, arguments); },
                        [&](op::Reduce::Kind kind) { return reduce(expr, kind, arguments); },
                        [&](op::Normalize::Kind kind) { return normalize(expr, kind, arguments); },
                        [&](Form which) { return form(expr, which, arguments); },
                    },
                    signature->meaning);
}

NodeId Lowering::elementwise(const Expr& call, Function function, const Arguments& arguments) {
  std::vector<NodeId> operands(function == Function::Gelu ? 1 : arguments.size());
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = value(arguments[i]);
  if (function == Function::Gelu && choice(arguments["approximate"], {"none", "tanh"}, "an approximation") == 1)
    function = Function::GeluTanh;
  return at(call).elementwise(function, operands);
}

NodeId Lowering::reduce(const Expr& call, op::Reduce::Kind kind, const Arguments& arguments) {
  NodeId x = value(arguments["x"]);
  const bool everything = arguments["axis"].is_absent();
  std::vector<int> along(graph_.rank(x));
  std::iota(along.begin(), along.end(), 0);
  if (kind == op::Reduce::Kind::CumulativeSum) {
    if (everything) x = at(call).reshape(x, {-1});
    along = {everything ? 0 : axis(arguments["axis"], x)};
  } else if (!everything) {
    along = axes(arguments["axis"], x);
  }
  if (along.empty()) at(call).fail(fmt::format("`{}` needs at least one axis", call.text));
  const bool keepdims = arguments.has("keepdims") && flag(arguments["keepdims"]);
  return at(call).reduce(x, {kind, 0, accumulation_of(arguments, scope_)}, along, keepdims);
}

NodeId Lowering::normalize(const Expr& call, op::Normalize::Kind kind, const Arguments& arguments) {
  const NodeId x = value(arguments["x"]);
  op::Normalize operation{kind, {}, accumulation_of(arguments, scope_), empty_is_any(arguments)};
  if (arguments.has("eps")) {
    operation.eps = scope_.fixed_number(arguments["eps"]);
    if (operation.eps.lo < 0 || operation.eps.hi == kInfinity)
      at(arguments["eps"]).fail("`eps` must be finite, and not negative");
    return at(call).normalize(x, operation);
  }
  const int along = axis(arguments["axis"], x);
  Graph& graph = at(call);
  return graph.swap_with_last(graph.normalize(graph.swap_with_last(x, along), operation), along);
}

NodeId Lowering::form(const Expr& call, Form form, const Arguments& arguments) {
  switch (form) {
    case Form::Clamp: return clamp(call, arguments);
    case Form::Transpose: return transpose(call, arguments);
    case Form::Quant: return quantize(call, arguments["x"], encoding_of(arguments, scope_), op::Quantize::Use::Touch);
    case Form::Attention: return attention(call, arguments);
    case Form::Rope: return rope(call, arguments);
    case Form::Iota: return at(call).iota(scope_.integer(arguments["n"]));
    case Form::Matmul: {
      const NodeId a = value(arguments["a"]);
      const NodeId b = value(arguments["b"]);
      return at(call).matmul(a, b, accumulation_of(arguments, scope_));
    }
    case Form::Reshape: {
      const NodeId a = value(arguments["a"]);
      return at(call).reshape(a, scope_.integers(arguments["shape"].as_list()));
    }
    case Form::Concat: {
      const Expr& list = arguments["tensors"];
      if (!list.is_sequence() || list.items.empty()) at(list).fail("`concat` takes a list of tensors: concat([a, b])");
      const std::vector<NodeId> parts = values(list.items);
      return at(call).concat(parts, axis(arguments["axis"], parts[0]));
    }
    case Form::Repeat: {
      const NodeId a = value(arguments["a"]);
      return at(call).repeat(a, scope_.integer(arguments["repeats"]), axis(arguments["axis"], a));
    }
    case Form::Gather: {
      const NodeId a = value(arguments["a"]);
      const NodeId index = value(arguments["index"]);
      return at(call).gather(a, index, axis(arguments["axis"], a));
    }
    case Form::TopK: {
      const NodeId x = value(arguments["x"]);
      const int along = axis(arguments["axis"], x);
      Graph& graph = at(call);
      const Formula count = scope_.integer(arguments["k"]);
      return graph.swap_with_last(graph.top_k(graph.swap_with_last(x, along), count, flag(arguments["indices"])),
                                  along);
    }
  }
  TPCHECK_UNREACHABLE();
}

NodeId Lowering::clamp(const Expr& call, const Arguments& arguments) {
  if (arguments["lo"].is_absent() && arguments["hi"].is_absent())
    at(call).fail("`clamp` needs a bound: clamp(x, lo, hi)");
  NodeId x = value(arguments["x"]);
  for (const auto& [name, function] : {std::pair("lo", Function::Max), std::pair("hi", Function::Min)}) {
    if (arguments[name].is_absent()) continue;
    const NodeId bound = value(arguments[name]);
    x = at(call).elementwise(function, {x, bound});
  }
  return x;
}

NodeId Lowering::transpose(const Expr& call, const Arguments& arguments) {
  const NodeId a = value(arguments["a"]);
  const int rank = graph_.rank(a);
  if (arguments["axes"].is_absent()) return rank < 2 ? a : at(call).swap_with_last(a, rank - 2);
  const std::vector<int> order = axes(arguments["axes"], a);
  if (std::ssize(order) != rank)
    at(arguments["axes"]).fail(fmt::format("`transpose` needs all {} axes of {}", rank, to_string(graph_.shape(a))));
  return at(call).transpose(a, order);
}

NodeId Lowering::quantize(const Expr& call, const Expr& operand, const Encoding& encoding, op::Quantize::Use use) {
  const NodeId x = value(operand);
  at(call).check_blocks(operand.kind == Expr::Kind::Name ? "`" + operand.text + "`" : "the operand", graph_.shape(x),
                        encoding);
  return graph_.quantize(x, encoding, use);
}

NodeId Lowering::attention(const Expr& call, const Arguments& arguments) {
  const auto optional = [&](const Expr& expr) { return expr.is_absent() ? std::nullopt : std::optional(value(expr)); };
  const NodeId q = value(arguments["q"]);
  const NodeId k = value(arguments["k"]);
  const NodeId v = value(arguments["v"]);
  const auto scale = optional(arguments["scale"]);
  const auto mask = optional(arguments["mask"]);
  const op::Attention operation{flag(arguments["causal"]), rounding_of(arguments["probs"]),
                                accumulation_of(arguments, scope_), empty_is_any(arguments)};
  if (!is_float(operation.probabilities.type)) at(arguments["probs"]).fail("`probs` must be a float type");
  return at(call).attention(q, k, v, scale, mask, operation);
}

NodeId Lowering::rope(const Expr& call, const Arguments& arguments) {
  const NodeId x = value(arguments["x"]);
  const NodeId position = value(arguments["position"]);
  const op::Rope operation{scope_.fixed_number(arguments["base"]), flag(arguments["interleaved"])};
  if (operation.base.lo <= 0 || operation.base.hi == kInfinity)
    at(arguments["base"]).fail("`base` must be finite and positive");
  return at(call).rope(x, position, operation);
}

std::vector<int> Lowering::axes(const Expr& list, NodeId x) const {
  std::vector<int> result;
  for (const Expr& item : list.as_list()) {
    result.push_back(axis(item, x));
    if (std::count(result.begin(), result.end(), result.back()) > 1)
      throw InputError(item.location, fmt::format("axis {} is listed twice", result.back()));
  }
  return result;
}

}  // namespace tpcheck
