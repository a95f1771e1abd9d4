#include "program/launch_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "program/algebra.h"
#include "program/python_values.h"

namespace tpcheck {
namespace {

using op::Function;

// Its default, for estimates of cost.
constexpr int kTritonThreads = 128;

// The language has no unsigned types of these widths, but a kernel's arguments do.
std::optional<Scalar> number_type_named(const std::string& name) {
  if (name == "u16" || name == "u32" || name == "u64") return scalar_named("i" + name.substr(1));
  return scalar_named(name);
}

class LaunchReader {
 public:
  LaunchReader(Statement& statement, Draft& draft) : statement_(statement), draft_(draft) {}

  Launch read() && {
    launch_.location = statement_.location();
    const Token name = kernel_name();
    const Token& opening = statement_.peek();
    if (statement_.accept("[")) return std::move(*this).read_triton(name);
    if (opening.is("<"))
      throw InputError(opening.location, fmt::format(R"(a template goes in quotes: "{}<...>")", name.text));
    statement_.expect("<<<");
    const std::vector<Expr> setup = statement_.items(">>>");
    if (setup.size() < 2 || setup.size() > 3)
      throw InputError(opening.location, "a launch takes <<<GRID, BLOCK>>> or <<<GRID, BLOCK, BYTES>>>");
    statement_.expect("(");
    const std::vector<Expr> arguments = statement_.items(")");
    read_trailers();

    fill_name(name);
    launch_.grid = lengths(setup[0]);
    launch_.block = lengths(setup[1]);
    if (setup.size() == 3) launch_.shared_bytes = integer(setup[2]);
    for (const Expr& expr : arguments) launch_.arguments.push_back(argument(expr));
    return std::move(launch_);
  }

 private:
  Launch read_triton(const Token& name) && {
    const std::vector<Expr> grid = statement_.items("]");
    statement_.expect("(");
    const std::vector<Expr> arguments = statement_.arguments();
    read_trailers();
    if (!launch_.cluster.empty()) throw InputError(launch_.location, "Triton makes a cluster for `num_ctas = N`");

    launch_.kernel = name.text;
    launch_.grid = lengths(grid.size() == 1 ? grid[0] : Expr{Expr::Kind::Tuple, "(", name.location, grid});
    launch_.block = {kTritonThreads};
    launch_.triton = read_python_values(arguments, launch_, draft_, [&](const Expr& expr) { return argument(expr); });
    return std::move(launch_);
  }

  // `N / 4` need be an integer only where the launch runs.
  Formula guard() const { return launch_.when.value_or(1); }
  Formula integer(const Expr& expr) const { return scope_.integer(expr, guard()); }

  Token kernel_name() {
    if (statement_.peek().kind == Token::Kind::String) return statement_.next();
    Token name = statement_.expect(Token::Kind::Name, "a kernel's name");
    while (statement_.accept(":")) {
      statement_.expect(":");
      name.text += "::" + statement_.expect(Token::Kind::Name, "a kernel's name").text;
    }
    return name;
  }

  // In any order.
  void read_trailers() {
    std::optional<Expr> cluster;
    for (;;) {
      if (!launch_.when && statement_.accept("when")) {
        launch_.when = scope_.number(statement_.expression());
      } else if (!cluster && statement_.accept("cluster")) {
        cluster = statement_.expression();
      } else if (!launch_.once && statement_.accept("once")) {
        launch_.once = true;
      } else {
        break;
      }
    }
    if (cluster) launch_.cluster = lengths(*cluster);
  }

  void fill_name(const Token& name) {
    std::string_view rest = name.text;
    for (size_t open = rest.find('{'); open != std::string_view::npos; open = rest.find('{')) {
      const size_t close = rest.find('}', open);
      if (close == std::string_view::npos || close == open + 1)
        throw InputError(name.location, "each `{` in a kernel's name needs an expression and a `}`");
      launch_.kernel += rest.substr(0, open);
      launch_.kernel += filled(rest.substr(open + 1, close - open - 1), name.location);
      rest.remove_prefix(close + 1);
    }
    launch_.kernel += rest;
  }

  std::string filled(std::string_view braced, const Location& location) {
    const Expr expr = statement_.expression_in(braced, location);
    if (expr.kind == Expr::Kind::String || (expr.kind == Expr::Kind::Name && expr.closed && !expr.symbol))
      return expr.text;
    const Formula value = integer(expr);
    if (!launch_.when && scope_.is_fixed(value)) return std::to_string(value.integer(draft_.sizes.smallest()));
    launch_.name_values.push_back(value);
    return "{}";
  }

  std::vector<Formula> lengths(const Expr& expr) const {
    const std::vector<Expr> items = expr.is_call("dim3") ? expr.items : expr.as_list();
    if (items.empty() || items.size() > 3)
      throw InputError(expr.location, "a grid, block or cluster has one to three lengths");
    return scope_.integers(items, guard());
  }

  Launch::Argument argument(const Expr& expr) {
    if (expr.is_name("null")) return Launch::NullArgument{};
    if (expr.kind == Expr::Kind::Set) return structure(expr);
    if (expr.is_call("tensor_map")) return tensor_map(expr);
    if (expr.kind == Expr::Kind::Call) {
      if (const auto type = vector_type_named(expr.text)) return vector(*type, expr);
      if (const auto type = number_type_named(expr.text)) return typed(*type, Arguments(expr, "x")[0]);
    }
    if (expr.kind == Expr::Kind::Name || expr.is_call("quant")) {
      const Symbol symbol = draft_.lowering.symbol(expr);
      if (symbol.is_quant && symbol.quantized < 0)
        throw InputError(expr.location,
                         "a launch takes `quant(t)` of a named tensor: give the operand a line of its own");
      if (symbol.is_quant) return Launch::QuantArgument{symbol.quantized, symbol.node};
      if (symbol.tensor >= 0) return Launch::TensorArgument{symbol.tensor, symbol.formula};
    }
    if (std::optional<Launch::TensorArgument> inside = pointer(expr)) return std::move(*inside);
    return scope_.number(expr, guard());
  }

  Launch::StructArgument structure(const Expr& expr) {
    Launch::StructArgument result;
    for (const Expr& item : expr.items)
      result.members.push_back(truth_of(item) ? typed(Scalar::Bool, item) : argument(item));
    return result;
  }

  Launch::StructArgument vector(const VectorType& type, const Expr& call) const {
    const bool is_short = call.text == "dim3" && call.items.size() < 3;
    if (std::ssize(call.items) != type.count && !is_short)
      throw InputError(call.location,
                       fmt::format("`{}` has {} members, and this has {}", call.text, type.count, call.items.size()));
    Launch::StructArgument result = {.alignment = type.alignment()};
    for (const Expr& item : call.items) result.members.emplace_back(typed(type.element, item));
    result.members.resize(type.count, Launch::TypedArgument{type.element, Formula(1)});
    return result;
  }

  Launch::TypedArgument typed(Scalar type, const Expr& expr) const {
    if (expr.kind == Expr::Kind::Name && !scope_.is_formula(expr)) {
      const int index = scope_.find(expr).tensor;
      const TensorDecl* tensor = index < 0 ? nullptr : &draft_.program.tensors[index];
      if (tensor != nullptr && tensor->shape.empty() && tensor->is_input_or_param()) return {type, index};
      throw InputError(expr.location, fmt::format("`{}` cannot go by value: only a number, or an input or param with "
                                                  "no shape, can",
                                                  expr.text));
    }
    return {type, scope_.number(expr, guard())};
  }

  int tensor_named(const Expr& expr, std::string_view taker) const {
    const Symbol symbol = expr.kind == Expr::Kind::Name ? scope_.find(expr) : Symbol();
    if (symbol.tensor < 0 || symbol.is_quant)
      throw InputError(expr.location, fmt::format("{} takes a named tensor", taker));
    return symbol.tensor;
  }

  Launch::TensorMapArgument tensor_map(const Expr& call) const {
    const Arguments arguments(call, "x, box, swizzle = 0, fill = zeros");
    const int index = tensor_named(arguments["x"], "`tensor_map`");
    return {index, scope_.integers(arguments["box"].as_list(), guard()), integer(arguments["swizzle"]),
            choice(arguments["fill"], {"zeros", "nan"}, "a fill") == 1};
  }

  // A tensor with a subscript, or with a number added or subtracted.
  std::optional<Launch::TensorArgument> pointer(const Expr& expr) const {
    if (scope_.is_formula(expr)) return std::nullopt;
    if (expr.kind == Expr::Kind::Name) return Launch::TensorArgument{tensor_named(expr, "a pointer into a buffer")};
    if (expr.kind == Expr::Kind::Index) {
      const int index = tensor_named(expr.items[0], "a subscript in a launch");
      return Launch::TensorArgument{.tensor = index, .first = first_element(draft_.program.tensors[index], expr)};
    }
    if (!expr.is_operator(Function::Add) && !expr.is_operator(Function::Subtract)) return std::nullopt;
    std::optional<Launch::TensorArgument> base = pointer(expr.items[0]);
    if (!base) return std::nullopt;
    const Formula before = base->shift.value_or(0);
    base->shift = formula_of(expr.function, {before, integer(expr.items[1])});
    return base;
  }

  std::vector<Formula> first_element(const TensorDecl& tensor, const Expr& index) const {
    const auto fail = [&](const std::string& cause) { throw InputError(index.location, cause); };
    const std::span<const Expr> subscripts = std::span(index.items).subspan(1);
    const auto ellipses = std::ranges::count(subscripts, Expr::Kind::Ellipsis, &Expr::kind);
    const int64_t skipped = std::ssize(tensor.shape) - (std::ssize(subscripts) - ellipses);
    if (ellipses > 1 || skipped < 0 || tensor.shape.empty())
      fail(fmt::format("these subscripts do not fit the shape {}", to_string(tensor.shape)));
    if (tensor.transposed) fail(fmt::format("`{}` is read transposed: point into it with `+`", tensor.name));
    std::vector<Formula> first;
    for (const Expr& item : subscripts) {
      if (item.kind == Expr::Kind::Ellipsis) {
        first.resize(first.size() + skipped);
        continue;
      }
      const Expr& start = item.kind == Expr::Kind::Slice ? item.items[0] : item;
      const Formula written = item.kind == Expr::Kind::Slice && start.is_absent() ? 0 : integer(start);
      first.push_back(
          formula_of(Function::Where, {at_most(0, written), written, written + tensor.shape[first.size()]}));
    }
    first.resize(tensor.shape.size());
    if (!tensor.blocks) return first;
    const Formula values = layout_of(*tensor.blocks).values;
    const Formula blocks = floor_divide(first.back(), values);
    if (!draft_.sizes.always(formula_of(Function::Where, {guard(), equal(blocks * values, first.back()), 1})))
      fail(fmt::format("a pointer into `{}` must be at the start of a block", tensor.name));
    first.back() = blocks;
    return first;
  }

  Statement& statement_;
  Draft& draft_;
  const NameScope& scope_ = draft_.scope;
  Launch launch_;
};

}  // namespace

Launch read_launch(Statement& statement, Draft& draft) { return LaunchReader(statement, draft).read(); }

}  // namespace tpcheck
