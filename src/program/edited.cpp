#include "program/edited.h"

#include <iomanip>
#include <sstream>

namespace tpcheck {
namespace {

std::string spelling_of(const Token& token) {
  const std::string space = token.spaced ? " " : "";
  if (token.kind != Token::Kind::String) return space + token.text;
  std::ostringstream text;
  text << space << std::quoted(token.text);
  return text.str();
}

std::string text_of(const std::vector<std::vector<Token>>& statements) {
  std::string text;
  int line = 1;
  for (const std::vector<Token>& tokens : statements) {
    for (const Token& token : tokens) {
      for (; line < token.location.line; ++line) text += '\n';
      text += spelling_of(token);
    }
  }
  return text + '\n';
}

}  // namespace

Editor::Editor(std::string_view text, const std::filesystem::path& path) {
  Lexer lexer(text, {path.string(), 1, 1});
  for (std::vector<Token> tokens = lexer.next_statement(); !tokens.empty(); tokens = lexer.next_statement()) {
    tokens.pop_back();
    statements_.push_back(std::move(tokens));
  }
}

Edit Editor::replaced(size_t statement, size_t begin, size_t end, const std::string& text) const {
  std::vector<std::vector<Token>> statements = statements_;
  std::vector<Token>& tokens = statements[statement];
  const Token token = {Token::Kind::Symbol, text, tokens[std::min(begin, tokens.size() - 1)].location};
  Edit edit = {tokens[0].location.line};
  const auto first = tokens.begin() + static_cast<ptrdiff_t>(begin);
  tokens.insert(tokens.erase(first, first + static_cast<ptrdiff_t>(end - begin)), token);
  for (const Token& each : tokens) edit.statement += spelling_of(each);
  edit.statement.erase(0, edit.statement.find_first_not_of(' '));
  edit.program = text_of(statements);
  return edit;
}

Edit Editor::with_added(const std::string& statement) const { return {0, statement, text_of(statements_) + statement}; }

size_t closing(std::span<const Token> tokens, size_t open) {
  size_t at = open;
  for (int depth = 1; depth > 0 && ++at < tokens.size();) {
    if (tokens[at].is("(") || tokens[at].is("[")) ++depth;
    if (tokens[at].is(")") || tokens[at].is("]")) --depth;
  }
  return at;
}

}  // namespace tpcheck
