#include "program/expander.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "program/algebra.h"
#include "program/capacity.h"
#include "program/launch.h"
#include "program/term.h"

namespace tpcheck {
namespace {

using Kind = Expr::Kind;
using op::Function;

constexpr auto kDataCalls = std::to_array<std::string_view>({"uniform", "normal", "load", "rows"});
constexpr auto kOptions =
    std::to_array<std::string_view>({"None", "null", "zeros", "stored", "any", "sequential", "pairwise", "none", "row",
                                     "tensor", "tensor_core", "rz", "sr", "sat"});

template <class Words>
bool is_among(std::string_view word, const Words& words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

bool names_type(const std::string& word) { return scalar_named(word) || block_format_named(word); }

// What only a launch takes.
bool is_struct(const Expr& expr) {
  return expr.kind == Kind::Set || expr.is_call("tensor_map") ||
         (expr.kind == Kind::Call && vector_type_named(expr.text));
}

// Where `old` stood, as the same argument.
void replace(Expr& old, Expr fresh) {
  fresh.keyword = std::move(old.keyword);
  fresh.location = std::move(old.location);
  old = std::move(fresh);
}

Expr name_for(Symbol symbol, std::string text, const Location& location) {
  return {.kind = Kind::Name,
          .text = std::move(text),
          .location = location,
          .closed = true,
          .symbol = std::make_shared<const Symbol>(std::move(symbol))};
}

// Nothing unless the text is one expression.
std::optional<Expr> expression_in(const std::string& text, const Location& location) {
  try {
    return parse_expression(text, location);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

Expr expr_of(const Formula& formula, const Location& location) {
  const auto value = formula.term().reads == 0 ? exact_constant(formula) : std::nullopt;
  if (!value || value->get_den() != 1) return name_for({.formula = formula}, formula.text(), location);
  Expr digits{
      .kind = Kind::Number, .text = mpz_class(abs(value->get_num())).get_str(), .location = location, .closed = true};
  if (*value >= 0) return digits;
  return {Kind::Operator, "-", location, {std::move(digits)}, Function::Negate, "", 2, true};
}

void Expander::spend(size_t bytes) {
  if ((spent_ += bytes) > kMaxExpandedBytes)
    throw InputError(
        {}, fmt::format("a program is limited to {} bytes with its loops and calls written out", kMaxExpandedBytes));
}

void Expander::spend(const Expr& expr) {
  spend(expr.text.size() + 1);
  for (const Expr& item : expr.items) spend(item);
}

void Expander::expand(Expr& expr) {
  if (expr.kind == Kind::String) return fill_braces(expr);
  if (expr.kind == Kind::Name) return expand_name(expr);
  if (expr.items.empty() && expr.kind != Kind::Call) return;
  // This counts through the calls that it runs, which share one stack.
  if (++depth_ > kMaxNesting) refuse_nesting(expr.location);
  for (Expr& item : expr.items) expand(item);
  if (expr.kind == Kind::Call) {
    expand_call(expr);
  } else if (expr.kind == Kind::Index) {
    pick(expr);
  }
  measure_depth(expr);
  --depth_;
}

void Expander::expand_name(Expr& name) {
  fill_braces(name);
  const Symbol* symbol = draft_.names.lookup(name);
  if (symbol == nullptr && name.text == "undefined") {
    draft_.graph.set_location(name.location);
    return replace(name, name_for({.node = draft_.graph.undefined()}, name.text, name.location));
  }
  if (symbol == nullptr || !symbol->alias) return;
  spend(*symbol->alias);
  replace(name, *symbol->alias);
}

void Expander::expand_call(Expr& call) {
  // A parameter may stand for a function or a type, whose options follow the operand.
  const Symbol* symbol = draft_.names.lookup({Kind::Name, call.text});
  if (symbol != nullptr && symbol->alias && is_word(*symbol->alias) && is_callable(symbol->alias->text)) {
    call.text = symbol->alias->text;
    call.items.insert(call.items.end(), symbol->alias->items.begin(), symbol->alias->items.end());
  }
  if (const FunctionDef* function = draft_.names.function(call.text)) {
    for (Expr& argument : call.items) argument = closed(std::move(argument));
    replace(call, caller_(*function, call));
  } else if (call.text == "shape" || call.text == "rank" || call.text == "metadata" || call.text == "stored_type") {
    replace(call, query(call));
  }
}

Expr Expander::query(const Expr& call) {
  if (call.text == "stored_type")
    return {.kind = Kind::Name, .text = draft_.data.stored_type(call), .location = call.location, .closed = true};
  if (call.text == "metadata") {
    const std::optional<double> value = draft_.data.metadata(call);
    return value ? expr_of(constant_formula(*value), call.location) : Arguments(call, "key, default")[1];
  }
  const Arguments arguments(call, call.text == "rank" ? "x" : "x, axis = None");
  const Symbol symbol = draft_.lowering.symbol(arguments["x"]);
  SymbolicShape shape;
  if (symbol.node >= 0) {
    shape = draft_.graph.shape(symbol.node);
  } else if (symbol.tensor >= 0) {
    shape = draft_.program.tensors[symbol.tensor].shape;
  }
  if (call.text == "rank") return expr_of(std::ssize(shape), call.location);
  if (!arguments["axis"].is_absent()) return expr_of(shape[draft_.scope.axis(arguments["axis"], shape)], call.location);
  Expr list{.kind = Kind::List, .text = "[", .location = call.location, .closed = true};
  for (const Formula& length : shape) list.items.push_back(expr_of(length, call.location));
  return list;
}

// An item or a run of a closed list, which need not be a tensor's.
void Expander::pick(Expr& index) const {
  Expr& list = index.items[0];
  if (!list.closed || !list.is_sequence() || index.items.size() != 2) return;
  const Expr& subscript = index.items[1];
  const NameScope& scope = draft_.scope;
  const auto is_fixed = [&](const Expr& expr) {
    return !expr.is_absent() && scope.is_formula(expr) && scope.is_fixed(scope.integer(expr));
  };
  const int64_t count = std::ssize(list.items);
  const auto position = [&](const Expr& expr) {
    const int64_t written = scope.fixed_integer(expr);
    return written < 0 ? written + count : written;
  };
  if (is_fixed(subscript)) {
    const int64_t at = position(subscript);
    if (at < 0 || at >= count)
      throw InputError(subscript.location,
                       fmt::format("the index {} is outside a list of {}", scope.fixed_integer(subscript), count));
    return replace(index, std::move(list.items[at]));
  }
  const auto is_end = [&](const Expr& end) { return end.is_absent() || is_fixed(end); };
  if (subscript.kind != Kind::Slice || !is_end(subscript.items[0]) || !is_end(subscript.items[1]) ||
      !subscript.items[2].is_absent())
    return;
  const auto end = [&](const Expr& expr, int64_t omitted) {
    return expr.is_absent() ? omitted : std::clamp<int64_t>(position(expr), 0, count);
  };
  const int64_t stop = end(subscript.items[1], count);
  const int64_t start = std::min(end(subscript.items[0], 0), stop);
  list.items = {list.items.begin() + start, list.items.begin() + stop};
  replace(index, std::move(list));
}

// A string may hold other braces, as a path or a compiler's flag does: ${HOME}, {1, 2}. Those stay as they are.
void Expander::fill_braces(Expr& text) {
  std::string& whole = text.text;
  for (size_t close = whole.find('}'), done = 0; close != std::string::npos; close = whole.find('}', done)) {
    const size_t found = std::string_view(whole).substr(done, close - done).rfind('{');
    const size_t open = done + found;
    done = close + 1;
    if (found == std::string::npos || (open > 0 && whole[open - 1] == '$')) continue;
    std::optional<Expr> inside = expression_in(whole.substr(open + 1, close - open - 1), text.location);
    if (!inside || (text.kind == Kind::String && !reads_a_name(*inside))) continue;
    expand(*inside);
    // A C initializer in a flag may use a tensor's name.
    if (text.kind == Kind::String && !is_word(*inside) && inside->kind == Kind::Name &&
        !draft_.scope.is_formula(*inside))
      continue;
    const std::string value = spelled(*inside);
    spend(value.size());
    whole.replace(open, done - open, value);
    done = open + value.size();
  }
}

bool Expander::reads_a_name(const Expr& expr) const {
  return (expr.kind == Kind::Name && draft_.names.lookup(expr) != nullptr) ||
         std::any_of(expr.items.begin(), expr.items.end(), [&](const Expr& item) { return reads_a_name(item); });
}

std::string Expander::spelled(const Expr& expr) const {
  if (expr.kind == Kind::String || is_word(expr)) return expr.text;
  if (!expr.is_sequence()) return std::to_string(draft_.scope.fixed_integer(expr));
  return to_string(draft_.scope.integers(expr.items));
}

Expr Expander::closed(Expr expr) {
  if (expr.closed) return expr;
  if (expr.is_sequence() || (expr.kind == Kind::Call && is_among(expr.text, kDataCalls))) {
    for (Expr& item : expr.items) item = closed(std::move(item));
  } else if (expr.kind != Kind::String && !is_word(expr) && is_integer_formula(expr)) {
    // A sum that a loop carries would otherwise grow deeper at each iteration.
    replace(expr, expr_of(draft_.scope.number(expr), expr.location));
  } else if (expr.kind == Kind::String || is_word(expr) || is_struct(expr) || draft_.scope.is_formula(expr)) {
    // A formula stays as written, since 2.0 is no integer and 1 / 3 is a division.
    bind_names(expr);
  } else {
    const std::string text = expr.kind == Kind::Name   ? expr.text
                             : expr.kind == Kind::Call ? expr.text + "(...)"
                                                       : "(...)";
    replace(expr, name_for(draft_.lowering.symbol(expr), text, expr.location));
  }
  expr.closed = true;
  return expr;
}

void Expander::bind_names(Expr& expr) const {
  for (Expr& item : expr.items) bind_names(item);
  if (expr.kind != Kind::Name || expr.closed) return;
  if (const Symbol* symbol = draft_.names.lookup(expr)) expr.symbol = std::make_shared<const Symbol>(*symbol);
  expr.closed = true;
}

bool Expander::needs_no_tensor(const Expr& expr) const {
  if (expr.kind == Kind::String || is_type(expr) || is_struct(expr)) return true;
  if (expr.kind == Kind::List) {
    // A shape, or a list of types or strings.
    const auto is_no_tensor = [&](const Expr& item) {
      return item.kind == Kind::String || is_type(item) || (item.closed && item.kind == Kind::List);
    };
    const auto holds_lengths = [&](const Expr& item) { return is_integer_formula(item) || is_no_tensor(item); };
    return std::all_of(expr.items.begin(), expr.items.end(), holds_lengths) &&
           (expr.closed || std::any_of(expr.items.begin(), expr.items.end(), is_no_tensor));
  }
  for (const char* option : {"true", "false", "True", "False", "None"}) {
    if (expr.is_name(option)) return true;
  }
  return !draft_.names.at_top_level() && (is_word(expr) || draft_.scope.is_formula(expr));
}

Formula Expander::condition(const Expr& written) {
  const std::vector<Expr>& items = written.items;
  if (written.is_operator(Function::Not)) return formula_of(Function::Not, {condition(items[0])});
  if (written.is_call("always"))
    return static_cast<int64_t>(draft_.sizes.always(condition(Arguments(written, "condition")[0])));
  if (written.is_operator(Function::And) || written.is_operator(Function::Or)) {
    const Formula first = condition(items[0]);
    const bool either = written.function == Function::Or;
    if (draft_.sizes.always(either ? first : equal(first, 0))) return either ? 1 : 0;
    return formula_of(written.function, {first, condition(items[1])});
  }
  Expr expr = written;
  expand(expr);
  if (expr.is_operator(Function::Equal)) return same(expr.items[0], expr.items[1]);
  if (expr.is_operator(Function::NotEqual)) return formula_of(Function::Not, {same(expr.items[0], expr.items[1])});
  return draft_.scope.number(expr);
}

Formula Expander::same(const Expr& a, const Expr& b) const {
  const NameScope& scope = draft_.scope;
  const auto is_text = [&](const Expr& expr) { return expr.kind == Kind::String || is_word(expr); };
  if (is_text(a) || is_text(b)) {
    // A misspelt word is an error, and not merely different.
    for (const Expr* side : {&a, &b}) {
      if (side->kind == Kind::Name && !is_text(*side) && !truth_of(*side)) scope.find(*side);
    }
    const auto same_option = [](const Expr& x, const Expr& y) { return x.text == y.text; };
    return static_cast<int64_t>(
        is_text(a) && is_text(b) && a.text == b.text &&
        std::is_permutation(a.items.begin(), a.items.end(), b.items.begin(), b.items.end(), same_option));
  }
  if (!a.is_sequence() || !b.is_sequence()) return formula_of(Function::Equal, {scope.number(a), scope.number(b)});
  const std::vector<Formula> left = scope.integers(a.items);
  const std::vector<Formula> right = scope.integers(b.items);
  Formula all = static_cast<int64_t>(left.size() == right.size());
  for (size_t i = 0; i < std::min(left.size(), right.size()); ++i) {
    if (const Formula one = equal(left[i], right[i]); !draft_.sizes.always(one))
      all = formula_of(Function::And, {all, one});
  }
  return all;
}

bool Expander::is_callable(const std::string& word) const {
  return names_type(word) || find_function(word) != nullptr || draft_.names.function(word) != nullptr;
}

bool Expander::is_word(const Expr& expr) const {
  if (expr.kind == Kind::Call)
    return scalar_named(expr.text) && !expr.items.empty() && is_among(expr.items[0].text, kOptions) &&
           is_word(expr.items[0]);
  return expr.kind == Kind::Name && draft_.names.lookup(expr) == nullptr &&
         (is_callable(expr.text) || is_among(expr.text, kOptions));
}

bool Expander::is_type(const Expr& expr) const {
  return is_word(expr) && (names_type(expr.text) || expr.text == "stored");
}

// Whether it is integer arithmetic on integer literals and dims.
bool Expander::is_integer_formula(const Expr& expr) const {
  if (expr.kind == Kind::Name) {
    const Symbol* symbol = draft_.names.lookup(expr);
    return symbol != nullptr && symbol->tensor < 0 && symbol->node < 0 && symbol->formula &&
           symbol->formula->term().whole;
  }
  if (expr.kind != Kind::Operator) return is_integer_arithmetic(expr);
  return keeps_integers(expr.function) &&
         std::all_of(expr.items.begin(), expr.items.end(), [&](const Expr& item) { return is_integer_formula(item); });
}

}  // namespace tpcheck
