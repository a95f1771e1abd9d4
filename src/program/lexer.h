#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"

namespace tpcheck {

struct Token {
  enum class Kind { Name, Number, String, Symbol, End };
  Kind kind = Kind::End;
  std::string text;  // A string's has no quotes.
  Location location;
  bool spaced = false;  // Whether space comes before it.

  // Whether it is this name or symbol.
  bool is(std::string_view word) const { return kind != Kind::String && text == word; }
};

// Text that reads back as the token, with a space before it if it had any.
std::string spelling_of(const Token& token);
// As they were written, but for comments and extra space.
std::string spelling_of(std::span<const Token> tokens);

// Whether a statement with this second token defines results. Its first is then a name, and never a keyword.
bool begins_result(const Token& second);

// Splits a program into statements. Columns count characters, not bytes.
class Lexer {
 public:
  Lexer(std::string_view text, Location start);

  // The tokens of the next statement, the last of them End. None after the last statement. Each brace of a block is a
  // statement.
  std::vector<Token> next_statement();

 private:
  bool skip_space(bool across_lines);
  Token token();
  size_t number_length() const;
  size_t name_length() const;
  std::string string_contents();
  std::string take(size_t length);
  [[noreturn]] void refuse_character() const;

  std::string_view rest_;
  Location location_;
};

}  // namespace tpcheck
