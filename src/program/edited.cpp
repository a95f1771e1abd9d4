#include "program/edited.h"

#include <algorithm>

#include "program/signature.h"

namespace tpcheck {
namespace {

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

void splice_into(const Splice& splice, std::vector<Token>& tokens) {
  const Token token = {Token::Kind::Symbol, splice.text, tokens[std::min(splice.begin, tokens.size() - 1)].location};
  const auto first = tokens.begin() + static_cast<ptrdiff_t>(splice.begin);
  tokens.insert(tokens.erase(first, first + static_cast<ptrdiff_t>(splice.end - splice.begin)), token);
}

}  // namespace

bool accumulates(const std::string& operation) {
  const Signature* signature = find_function(operation);
  return signature != nullptr && std::string_view(signature->parameters).find("acc") != std::string_view::npos;
}

Editor::Editor(std::string_view text, const std::filesystem::path& path) {
  Lexer lexer(text, {path.string(), 1, 1});
  for (std::vector<Token> tokens = lexer.next_statement(); !tokens.empty(); tokens = lexer.next_statement()) {
    tokens.pop_back();
    statements_.push_back(std::move(tokens));
  }
}

Edit Editor::replaced(size_t statement, size_t begin, size_t end, const std::string& text) const {
  const Splice splice = {statement, begin, end, text};
  std::vector<Token> tokens = statements_[statement];
  splice_into(splice, tokens);
  return {statements_[statement][0].location.line, spelling_of(tokens), spliced({splice})};
}

std::string Editor::spliced(std::vector<Splice> splices) const {
  std::ranges::stable_sort(splices, {}, [](const Splice& splice) { return std::pair(splice.begin, splice.end); });
  std::vector<std::vector<Token>> statements = statements_;
  std::ranges::reverse(splices);
  for (const Splice& splice : splices) splice_into(splice, statements[splice.statement]);
  return text_of(statements);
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

std::vector<size_t> outer_places(std::span<const Token> tokens, size_t begin, size_t end) {
  std::vector<size_t> places;
  for (size_t at = begin; at < end; ++at) {
    places.push_back(at);
    if (tokens[at].is("(") || tokens[at].is("[")) at = closing(tokens, at);
  }
  return places;
}

}  // namespace tpcheck
