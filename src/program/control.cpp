#include "program/control.h"

#include <fmt/format.h>

#include <algorithm>

#include "program/algebra.h"
#include "program/capacity.h"

namespace tpcheck {
namespace {

namespace fs = std::filesystem;

// An error lists this many of the calls and iterations that led to it.
constexpr int kMaxRemarks = 8;
constexpr std::string_view kRemark = "; in ";

template <class Error>
[[noreturn]] void rethrow_with(const Error& error, const std::string& remark) {
  std::string cause = error.what();
  int count = 0;
  for (size_t at = cause.find(kRemark); at != std::string::npos; at = cause.find(kRemark, at + 1)) ++count;
  throw Error(error.location, count < kMaxRemarks ? fmt::format("{}{}{}", cause, kRemark, remark) : cause);
}

// Runs `action`, and adds to its errors where it was running.
template <class Action, class Remark>
auto within(const Action& action, const Remark& remark) {
  try {
    return action();
  } catch (const InputError& error) {
    rethrow_with(error, remark());
  } catch (const Unsupported& error) {
    rethrow_with(error, remark());
  }
}

struct Counting {
  int64_t first;
  int64_t step;
  int64_t count;
};

// The rest of `FIRST..LAST step N`.
Counting read_counting(const Expr& from, Statement& s, const NameScope& scope) {
  if (!s.accept(".."))
    throw InputError(from.location, "a loop is written `for i in 0..N - 1 {`, with both ends included, or over a list");
  const int64_t first = scope.fixed_integer(from);
  const int64_t last = scope.fixed_integer(s.expression());
  const int64_t step = s.accept("step") ? scope.fixed_integer(s.expression()) : 1;
  s.expect_end();
  if (step == 0) throw InputError(s.location(), "a loop's step cannot be 0");
  const int64_t distance = step > 0 ? last - first : first - last;
  const int64_t count = distance < 0 ? 0 : distance / std::abs(step) + 1;
  if (count > kMaxIterations)
    throw InputError(s.location(),
                     fmt::format("a loop is limited to {} iterations, and this has {}", kMaxIterations, count));
  return {first, step, count};
}

}  // namespace

Location Control::run_file(std::string_view text, const fs::path& path) {
  seen_files_.insert(identity_of(path));
  open_files_.push_back(path);
  ClauseReader reader(text, path.string());
  Location last = {path.string(), 1, 1};
  while (const auto clause = reader.next()) {
    last = clause->location();
    run(*clause);
  }
  open_files_.pop_back();
  return last;
}

Control::Outcome Control::run_block(const std::vector<Clause>& block) {
  for (const Clause& clause : block) {
    if (Outcome outcome = run(clause)) return outcome;
  }
  return std::nullopt;
}

Control::Outcome Control::run(const Clause& clause) {
  std::vector<Token> tokens = clause.tokens;
  size_t bytes = 0;
  for (Token& token : tokens) {
    bytes += token.text.size() + 1;
    // Users never see the standard library's text.
    if (draft_.names.in_library()) token.location = calls_.back().location;
  }
  Statement statement(std::move(tokens), [this](Expr& expr) { expander_.expand(expr); });
  try {
    if (++depth_ > kMaxBlockDepth)
      throw InputError({}, fmt::format("calls, blocks and imports nest at most {} deep", kMaxBlockDepth));
    expander_.spend(bytes);
    Outcome outcome = dispatch(clause, statement);
    statement.expect_end();
    --depth_;
    return outcome;
  } catch (const Miscount& error) {
    throw InputError(error.location, error.what() + statement.decimal_comma_remark());
  } catch (LocatedError& error) {
    // Limits are met far from any token, so their errors get the statement's place here.
    if (error.location.file.empty()) error.location = statement.location();
    throw;
  }
}

Control::Outcome Control::dispatch(const Clause& clause, Statement& s) {
  const bool ours = std::any_of(kKeywords.begin(), kKeywords.end(), [&](auto keyword) { return clause.is(keyword); });
  if (!ours) {
    if (s.peek(1).is("(") && draft_.names.function(s.peek().text) != nullptr) {
      s.expression();
    } else {
      read_(s);
    }
    return std::nullopt;
  }
  const Token& keyword = s.next();
  if (keyword.is("for")) return loop(clause, s);
  if (keyword.is("if")) return branch(clause, s);
  if (keyword.is("return")) return results(s);
  if (keyword.is("assert")) {
    assertion(s);
  } else if (keyword.is("import")) {
    import(s);
  } else {
    draft_.names.require_top_level(s.location(), "the definition of a function");
    draft_.names.define(read_function(clause));
    while (s.peek().kind != Token::Kind::End) s.next();
  }
  return std::nullopt;
}

Control::Outcome Control::loop(const Clause& clause, Statement& s) {
  const Token& counter = s.expect(Token::Kind::Name, "a counter's name");
  s.expect("in");
  Expr from = s.expression();
  const size_t bytes = s.text().size();
  const auto iterate = [&](int64_t index, Symbol value, const auto& remark) {
    expander_.spend(bytes);
    draft_.names.enter_iteration(index);
    value.carried = false;
    draft_.names.define(counter, std::move(value));
    Outcome outcome = within([&] { return run_block(clause.body); }, remark);
    draft_.names.leave();
    return outcome;
  };

  if (from.is_sequence() || from.kind == Expr::Kind::Set) {
    s.expect_end();
    for (Expr& item : from.items) item = expander_.closed(std::move(item));
    for (int64_t i = 0; i < std::ssize(from.items); ++i) {
      const auto remark = [&] { return fmt::format("the iteration for item {} of `{}`", i, counter.text); };
      if (Outcome outcome = iterate(i, symbol_for(from.items[i]), remark)) return outcome;
    }
    return std::nullopt;
  }
  const Counting counting = read_counting(from, s, draft_.scope);
  for (int64_t i = 0; i < counting.count; ++i) {
    const int64_t index = counting.first + i * counting.step;
    const auto remark = [&] { return fmt::format("the iteration {} = {}", counter.text, index); };
    if (Outcome outcome = iterate(index, {.alias = expr_of(index, counter.location)}, remark)) return outcome;
  }
  return std::nullopt;
}

Control::Outcome Control::branch(const Clause& clause, Statement& s) {
  const Expr written = s.written_expression();
  s.expect_end();
  const Formula condition = expander_.condition(written);
  if (draft_.sizes.always(condition)) return run_block(clause.body);
  if (draft_.sizes.always(equal(condition, 0))) return run_block(clause.otherwise);
  throw InputError(written.location, fmt::format("the condition of an `if` must be the same at every size, and `{}` is "
                                                 "not: use `where`, or a launch's `when`",
                                                 condition.text()));
}

Expr Control::results(Statement& s) {
  if (!draft_.names.in_function()) throw InputError(s.location(), "`return` is outside every function");
  Expr all{
      .kind = Expr::Kind::Tuple, .text = calls_.back().function->name.text, .location = s.location(), .closed = true};
  if (s.peek().kind == Token::Kind::End) return all;
  do all.items.push_back(expander_.closed(s.expression()));
  while (s.accept(","));
  return all.items.size() == 1 ? all.items[0] : all;
}

void Control::assertion(Statement& s) {
  const Formula condition = expander_.condition(s.written_expression());
  const auto sizes = draft_.sizes.counterexample(condition);
  std::optional<Expr> message = s.accept(",") ? std::optional(s.written_expression()) : std::nullopt;
  if (message && message->kind != Expr::Kind::String)
    throw InputError(message->location, "expected a message in double quotes");
  if (!sizes) return;
  if (message) expander_.expand(*message);
  const std::string cause = message ? message->text : fmt::format("`{}` fails", s.text());
  throw InputError(s.location(), cause + draft_.sizes.when({condition}, *sizes));
}

void Control::import(Statement& s) {
  draft_.names.require_top_level(s.location(), "an import");
  const fs::path path = read_path(s);
  s.expect_end();
  const fs::path identity = identity_of(path);
  const auto open = std::find_if(open_files_.begin(), open_files_.end(),
                                 [&](const fs::path& file) { return identity_of(file) == identity; });
  if (open != open_files_.end()) {
    std::string chain;
    for (auto file = open; file != open_files_.end(); ++file) chain += file->string() + " imports ";
    throw InputError(s.location(), fmt::format("the imports form a cycle: {}{}", chain, path.string()));
  }
  if (seen_files_.contains(identity)) return;
  std::string text;
  try {
    const auto given = draft_.options.texts.find(path.string());
    text = given != draft_.options.texts.end() ? std::string(given->second) : read_program_text(path);
  } catch (const InputError& error) {
    throw InputError(s.location(), fmt::format("cannot import {}: {}", path.string(), error.what()));
  }
  draft_.program.other_files.push_back(path);
  within([&] { return run_file(text, path); }, [&] { return "the file imported at " + to_string(s.location()); });
}

Expr Control::call(const FunctionDef& function, const Expr& call) {
  const std::string& name = function.name.text;
  const auto running =
      std::find_if(calls_.begin(), calls_.end(), [&](const Call& c) { return c.function == &function; });
  if (running != calls_.end()) {
    std::string chain;
    for (auto link = running; link != calls_.end(); ++link) chain += link->function->name.text + " calls ";
    throw InputError(call.location, fmt::format("a function cannot call itself: {}{}", chain, name));
  }
  expander_.spend(function.parameters.size());
  const Arguments arguments(call, function.parameters);
  calls_.push_back({&function, call.location});
  draft_.names.enter_call(function);
  Expr result = within(
      [&] {
        if (function.standard) return library_call(function, arguments, call.location);
        bind(arguments, function.name.location);
        return run_block(function.body).value_or(Expr{.kind = Expr::Kind::Tuple, .text = name, .closed = true});
      },
      [&] { return fmt::format("`{}`{}", name, function.standard ? "" : ", called at " + to_string(call.location)); });
  draft_.names.leave();
  calls_.pop_back();
  return result;
}

void Control::bind(const Arguments& arguments, const Location& location) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    Expr value = arguments[i];
    // A default may read the parameters before it.
    if (!arguments.is_given(i)) expander_.expand(value);
    draft_.names.define({Token::Kind::Name, arguments.name(i), location},
                        symbol_for(expander_.closed(std::move(value))));
  }
}

// Runs the function, and records the nodes that enter and leave it.
Expr Control::library_call(const FunctionDef& function, const Arguments& arguments, const Location& location) {
  LibraryCall record{.function = function.name.text, .location = location};
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Expr& value = arguments[i];
    Symbol symbol{.alias = value};
    if (!truth_of(value) && !expander_.is_word(value)) {
      // A number gets its node here, outside the call.
      symbol = {.node = draft_.lowering.value(value)};
      if (draft_.scope.is_formula(value)) symbol.formula = draft_.scope.formula(value);
      draft_.graph.pin(symbol.node);
      record.arguments.push_back(symbol.node);
    }
    symbol.carried = true;
    draft_.names.define({Token::Kind::Name, arguments.name(i), location}, std::move(symbol));
  }
  const std::vector<Node>& nodes = draft_.program.nodes;
  const int64_t first = std::ssize(nodes);
  Expr result = run_block(function.body).value();
  // The others were read only as formulas.
  std::erase_if(record.arguments, [&](NodeId argument) {
    return std::none_of(nodes.begin() + first, nodes.end(), [&](const Node& node) {
      return std::find(node.operands.begin(), node.operands.end(), argument) != node.operands.end();
    });
  });
  for (const Expr& item : result.as_list()) {
    record.results.push_back(draft_.lowering.value(item));
    draft_.graph.pin(record.results.back());
  }
  draft_.program.library_calls.push_back(std::move(record));
  return result;
}

}  // namespace tpcheck
