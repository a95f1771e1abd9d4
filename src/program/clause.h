#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "program/syntax.h"

// A program's text, as a tree of statements and their blocks.
namespace tpcheck {

// Both throw InputError for a file past the limit on a program's size.
void check_program_length(uint64_t bytes, const std::filesystem::path& path);
std::string read_program_text(const std::filesystem::path& path);

// The next string, as a path from the folder of the statement's file.
std::filesystem::path read_path(Statement& statement);

// The same for every path to one file.
std::filesystem::path identity_of(const std::filesystem::path& path);

struct Clause {
  std::vector<Token> tokens;      // The last is End.
  std::vector<Clause> body;       // For `function f(x) = EXPR`, it is `return EXPR`.
  std::vector<Clause> otherwise;  // The block of an `else`.

  bool is(std::string_view keyword) const { return tokens[0].is(keyword) && !begins_result(tokens[1]); }
  const Location& location() const { return tokens[0].location; }
};

class ClauseReader {
 public:
  ClauseReader(std::string_view text, std::string file) : lexer_(text, {std::move(file), 1, 1}) {}

  std::optional<Clause> next();

 private:
  // With no tokens at the end of the text.
  Clause& ahead();
  Clause take();
  Clause with_blocks(Clause clause, int depth);
  std::vector<Clause> block(const Clause& head, int depth);

  Lexer lexer_;
  std::optional<Clause> ahead_;
};

}  // namespace tpcheck
