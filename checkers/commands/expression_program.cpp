#include "checkers/commands/expression_program.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/overloaded.h"
#include "program/edited.h"
#include "program/names.h"

namespace tpcheck {
namespace {

using Tokens = std::vector<Token>;

// No expression begins with two words, or with a word and a string.
bool has_keyword(const Tokens& tokens) {
  if (tokens.size() < 2 || tokens[0].kind != Token::Kind::Name || tokens[0].is("not")) return false;
  const Token& second = tokens[1];
  return second.kind == Token::Kind::String ||
         (second.kind == Token::Kind::Name && !second.is("and") && !second.is("or"));
}

// The places of a symbol outside all brackets.
std::vector<size_t> places_of(std::string_view symbol, std::span<const Token> tokens) {
  std::vector<size_t> places = outer_places(tokens, 0, tokens.size());
  std::erase_if(places, [&](size_t at) { return !tokens[at].is(symbol); });
  return places;
}

void require_name(const std::string& name) {
  const auto is_letter = [](unsigned char c) { return c < 0x80 && (std::isalnum(c) != 0 || c == '_'); };
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0 || !std::ranges::all_of(name, is_letter))
    throw InputError({kExpressionName}, fmt::format("`{}` is no name: use ASCII letters, digits and `_`", name));
  check_new_name({Token::Kind::Name, name, {kExpressionName}});
}

void require_elements(const Tensor& tensor, const std::string& title) {
  if (tensor.size() == 0)
    throw InputError({kExpressionName}, fmt::format("{} has the shape {}, so there is nothing to check", title,
                                                    to_string(tensor.shape())));
}

std::string literal_of(const std::string& name, const Constant& constant) {
  return std::visit(Overloaded{[](std::monostate) { return std::string("None"); },
                               [&](double value) {
                                 if (std::isnan(value))
                                   throw InputError({kExpressionName}, fmt::format("`{}` is NaN", name));
                                 return fmt::format("{:#}", value);
                               },
                               [](auto value) { return fmt::format("{}", value); }},
                    constant);
}

std::string prelude_of(const Expression& expression, const Editor& editor) {
  std::set<std::string> declared;
  for (const Tokens& tokens : editor.statements()) {
    if (has_keyword(tokens) && (tokens[0].is("input") || tokens[0].is("param"))) declared.insert(tokens[1].text);
  }
  std::string prelude;
  for (const auto& [name, tensor] : expression.tensors) {
    require_name(name);
    require_elements(tensor, "`" + name + "`");
    if (declared.contains(name)) continue;
    prelude += fmt::format("input {} : {}{}\n", name, name_of(tensor.type()),
                           tensor.shape().empty() ? "" : to_string(tensor.shape()));
  }
  for (const auto& [name, constant] : expression.constants) {
    require_name(name);
    prelude += fmt::format("{} = {}\n", name, literal_of(name, constant));
  }
  return prelude;
}

// `y`, or `y0` and `y1`, unless such a name is taken.
std::string heads_for(const std::vector<Tensor>& results, const Expression& expression, const Editor& editor) {
  const auto is_taken = [&](const std::string& name) {
    const auto has_it = [&](const Tokens& tokens) { return std::ranges::count(tokens, name, &Token::text) > 0; };
    return expression.tensors.contains(name) || expression.constants.contains(name) ||
           std::ranges::any_of(editor.statements(), has_it);
  };
  std::vector<std::string> heads;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string number = results.size() > 1 ? std::to_string(i) : "";
    std::string name = "y" + number;
    if (is_taken(name)) name = "result" + number;
    while (is_taken(name)) name += '_';
    heads.push_back(fmt::format("{} : {}", name, name_of(results[i].type())));
  }
  return fmt::format("{}", fmt::join(heads, ", "));
}

std::vector<Splice> as_output(const Editor& editor, const Expression& expression, const std::vector<Tensor>& results) {
  const std::vector<Tokens>& all = editor.statements();
  if (std::ranges::any_of(all, [](const Tokens& tokens) { return has_keyword(tokens) && tokens[0].is("output"); }))
    return {};
  const auto last = std::find_if_not(all.rbegin(), all.rend(), has_keyword);
  if (last == all.rend() || last->front().is("}"))
    throw InputError({kExpressionName}, "the expression must end in its result");
  const auto statement = static_cast<size_t>(all.rend() - last - 1);
  const std::span<const Token> tokens = *last;
  const std::vector<size_t> equals = places_of("=", tokens);
  if (equals.empty()) {
    const bool is_tuple = tokens[0].is("(") && closing(tokens, 0) + 1 == tokens.size();
    const size_t count = places_of(",", is_tuple ? tokens.subspan(1) : tokens).size() + 1;
    if (count > 1) require_result_count(count, results.size());
    return {{statement, 0, 0, fmt::format("output {} = ", heads_for(results, expression, editor))}};
  }
  std::vector<size_t> ends = places_of(",", tokens.first(equals[0]));
  ends.push_back(equals[0]);
  require_result_count(ends.size(), results.size());
  std::vector<Splice> splices = {{statement, 0, 0, "output "}};
  for (size_t i = 0; i < ends.size(); ++i) {
    if (ends[i] == (i == 0 ? 1 : ends[i - 1] + 2))
      splices.push_back({statement, ends[i], ends[i], fmt::format(" : {}", name_of(results[i].type()))});
  }
  return splices;
}

}  // namespace

ParseOptions program_for(const Expression& expression, const std::vector<Tensor>& results) {
  if (results.empty()) throw InputError({kExpressionName}, "there is no result to check");
  for (const Tensor& result : results) require_elements(result, "the result");
  const Editor editor(expression.text, kExpressionName);
  return {.text = editor.spliced(as_output(editor, expression, results)), .prelude = prelude_of(expression, editor)};
}

void require_result_count(size_t computed, size_t given) {
  if (computed == given) return;
  throw InputError({kExpressionName}, fmt::format("the expression has {} result{}, and {} {} passed", computed,
                                                  computed == 1 ? "" : "s", given, given == 1 ? "was" : "were"));
}

}  // namespace tpcheck
