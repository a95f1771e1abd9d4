#include "program/clause.h"

#include <fmt/core.h>

#include <utility>

#include "core/byte_size.h"
#include "core/files.h"
#include "program/capacity.h"

namespace tpcheck {
namespace {

// Turns `function f(x) = EXPR` into a function with a block. False if the clause does not have that form.
bool split_one_liner(Clause& clause) {
  std::vector<Token>& tokens = clause.tokens;
  int open = 0;
  for (auto token = tokens.begin(); token != tokens.end(); ++token) {
    open += static_cast<int>(token->is("(")) - static_cast<int>(token->is(")"));
    if (open > 0 || !token->is("=")) continue;
    if (token[1].kind == Token::Kind::End)
      throw InputError(token[1].location, "expected the function's value after `=`");
    clause.body = {{{token, tokens.end()}}};
    clause.body[0].tokens[0] = {Token::Kind::Name, "return", token->location};
    *token = {.location = token->location};
    tokens.erase(token + 1, tokens.end());
    return true;
  }
  return false;
}

}  // namespace

void check_program_length(uint64_t bytes, const std::filesystem::path& path) {
  if (bytes > kMaxProgramBytes)
    throw InputError({path.string(), 1, 1}, "a program is limited to " + size_text(kMaxProgramBytes));
}

std::string read_program_text(const std::filesystem::path& path) {
  return read_file(path, "a program", kMaxProgramBytes);
}

std::filesystem::path read_path(Statement& statement) {
  return std::filesystem::path(statement.location().file).parent_path() /
         statement.string("a file's name in double quotes");
}

std::filesystem::path identity_of(const std::filesystem::path& path) {
  std::error_code failure;
  const std::filesystem::path canonical = std::filesystem::weakly_canonical(path, failure);
  return failure ? path : canonical;
}

std::optional<Clause> ClauseReader::next() {
  return ahead().tokens.empty() ? std::nullopt : std::optional(with_blocks(take(), 0));
}

Clause& ClauseReader::ahead() {
  if (!ahead_) ahead_ = Clause{lexer_.next_statement()};
  return *ahead_;
}

Clause ClauseReader::take() {
  ahead();
  return *std::exchange(ahead_, std::nullopt);
}

Clause ClauseReader::with_blocks(Clause clause, int depth) {
  const auto fail = [&](const std::string& cause) { throw InputError(clause.location(), cause); };
  if (depth > kMaxBlockDepth) fail(fmt::format("blocks nest at most {} deep", kMaxBlockDepth));
  if (clause.is("}")) fail("`}` closes no bracket");
  if (clause.is("{")) fail("a block belongs to `function`, `for`, `if` or `else`");
  if (clause.is("else")) fail("`else` must follow the block of an `if`");
  if (clause.is("for") || clause.is("if") || (clause.is("function") && !split_one_liner(clause)))
    clause.body = block(clause, depth);
  if (!clause.is("if") || ahead().tokens.empty() || !ahead().is("else")) return clause;
  Clause other = take();
  if (other.tokens[1].is("if")) {
    other.tokens.erase(other.tokens.begin());
    clause.otherwise.push_back(with_blocks(std::move(other), depth + 1));
  } else {
    if (other.tokens.size() > 2) throw InputError(other.tokens[1].location, "expected `{` or `if` after `else`");
    clause.otherwise = block(other, depth);
  }
  return clause;
}

std::vector<Clause> ClauseReader::block(const Clause& head, int depth) {
  if (ahead().tokens.empty() || !ahead().is("{"))
    throw InputError(head.tokens.back().location,
                     fmt::format("expected `{{`: the block of `{}` goes in braces", head.tokens[0].text));
  const Location opening = take().location();
  std::vector<Clause> body;
  for (;;) {
    Clause clause = take();
    if (clause.tokens.empty()) throw InputError(opening, "this `{` is never closed");
    if (clause.is("}")) return body;
    body.push_back(with_blocks(std::move(clause), depth + 1));
  }
}

}  // namespace tpcheck
