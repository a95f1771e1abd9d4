#include "program/function.h"

#include <fmt/core.h>

#include <set>

#include "program/names.h"

namespace tpcheck {
namespace {

constexpr std::string_view kStandardLibrary =
#include "standard_library.inc"
    ;

}  // namespace

FunctionDef read_function(const Clause& clause) {
  Statement statement(clause.tokens);
  statement.next();
  FunctionDef function{.name = statement.expect(Token::Kind::Name, "a function's name"), .body = clause.body};
  check_new_name(function.name);
  statement.expect("(");
  std::set<std::string> names;
  while (!statement.accept(")")) {
    const Token& name = statement.expect(Token::Kind::Name, "a parameter's name");
    check_new_name(name);
    if (!names.insert(name.text).second)
      throw InputError(name.location, fmt::format("`{}` has two parameters named `{}`", function.name.text, name.text));
    if (statement.accept("=")) statement.written_expression();
    if (!statement.peek().is(")") && !statement.accept(",")) statement.fail_expecting("`=`, `,` or `)`");
  }
  statement.expect_end();
  // Between `function NAME (` and `)`.
  function.parameters = spelling_of(std::span(clause.tokens.begin() + 3, clause.tokens.end() - 2));
  return function;
}

const std::map<std::string, FunctionDef>& standard_library() {
  static const auto kFunctions = [] {
    std::map<std::string, FunctionDef> functions;
    ClauseReader reader(kStandardLibrary, "standard.tp");
    while (const auto clause = reader.next()) {
      FunctionDef function = read_function(*clause);
      function.standard = true;
      functions[clause->tokens[1].text] = std::move(function);
    }
    return functions;
  }();
  return kFunctions;
}

}  // namespace tpcheck
