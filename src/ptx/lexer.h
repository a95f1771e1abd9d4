#pragma once

#include <string>
#include <string_view>

namespace tpcheck::ptx {

struct Token {
  enum class Kind { Word, Dotted, Number, String, Symbol, End };
  Kind kind = Kind::End;
  std::string_view text;  // A dotted word keeps its dot, and a string its quotes.
  int line = 0;
};

class Lexer {
 public:
  Lexer(std::string_view text, const std::string& file, int line = 1);

  const Token& peek() const { return token_; }
  bool at(Token::Kind kind) const { return token_.kind == kind; }
  bool at(std::string_view text) const { return token_.text == text; }
  Token next();
  bool take(std::string_view text);
  void expect(std::string_view text);
  // `what` names the token in the error.
  std::string_view expect(Token::Kind kind, std::string_view what);

  // At a `{`, moves past its `}` without making tokens, and returns the text from one to the other.
  std::string_view skip_braces();
  // Moves past the next `;`, and returns the text up to and including it.
  std::string_view skip_statement();

  // Both throw InputError at the current token.
  [[noreturn]] void fail(const std::string& cause) const;
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  char ahead(size_t distance = 0) const {
    return position_ + distance < text_.size() ? text_[position_ + distance] : '\0';
  }
  void skip_space();
  void skip_string();
  void scan();
  std::string_view skip_past(char last);

  std::string_view text_;
  const std::string& file_;
  size_t position_ = 0;
  int line_;
  Token token_;
};

}  // namespace tpcheck::ptx
