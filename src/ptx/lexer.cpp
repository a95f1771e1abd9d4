#include "ptx/lexer.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
#include "core/stray_text.h"

namespace tpcheck::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool in_word(char c) { return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$'; }

}  // namespace

Lexer::Lexer(std::string_view text, const std::string& file, int line) : text_(text), file_(file), line_(line) {
  if (const auto cause = wrong_encoding(text_)) throw InputError({file_}, *cause);
  if (text_.starts_with("\xef\xbb\xbf")) position_ = 3;
  scan();
}

Token Lexer::next() {
  const Token token = token_;
  scan();
  return token;
}

bool Lexer::take(std::string_view text) {
  if (!at(text)) return false;
  scan();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!take(text)) fail_expecting(fmt::format("`{}`", text));
}

std::string_view Lexer::expect(Token::Kind kind, std::string_view what) {
  if (!at(kind)) fail_expecting(what);
  return next().text;
}

std::string_view Lexer::skip_braces() {
  if (!at("{")) fail_expecting("`{`");
  return skip_past('}');
}

std::string_view Lexer::skip_statement() { return skip_past(';'); }

std::string_view Lexer::skip_past(char last) {
  const size_t start = position_ - token_.text.size();
  position_ = start;
  for (int depth = 0;;) {
    if (position_ >= text_.size()) fail(fmt::format("the file ends before the `{}` that closes this", last));
    const char c = text_[position_];
    if (c == '"') {
      skip_string();
    } else if (c == '/' && (ahead(1) == '/' || ahead(1) == '*')) {
      skip_space();
    } else {
      ++position_;
      line_ += c == '\n';
      depth += (c == '{') - (c == '}');
      if (c == last && depth == 0) break;
    }
  }
  const std::string_view skipped = text_.substr(start, position_ - start);
  scan();
  return skipped;
}

void Lexer::fail(const std::string& cause) const { throw InputError({file_, token_.line}, "malformed PTX: " + cause); }

void Lexer::fail_expecting(std::string_view what) const {
  if (const auto cause = stray_character(text_.substr(position_ - token_.text.size()))) fail(*cause);
  fail(fmt::format("expected {}, found {}", what,
                   at(Token::Kind::End) ? "the end of the file" : fmt::format("{:?}", token_.text.substr(0, 40))));
}

void Lexer::skip_space() {
  for (;;) {
    const char c = ahead();
    size_t end = position_ + 1;
    if (c == '/' && ahead(1) == '/') {
      end = std::min(text_.find('\n', position_), text_.size());
    } else if (c == '/' && ahead(1) == '*') {
      end = text_.find("*/", position_ + 2);
      if (end == std::string_view::npos) throw InputError({file_, line_}, "malformed PTX: this comment never ends");
      end += 2;
    } else if (c != ' ' && (c < '\t' || c > '\r') && (c != '\0' || end != text_.size())) {
      return;  // The last case is the NUL that ends a C string.
    }
    for (; position_ < end; ++position_) line_ += text_[position_] == '\n';
  }
}

void Lexer::skip_string() {
  for (++position_; ahead() != '"'; position_ += ahead() == '\\' ? 2 : 1) {
    if (ahead() == '\n' || ahead() == '\0') throw InputError({file_, line_}, "malformed PTX: this string never ends");
  }
  ++position_;
}

void Lexer::scan() {
  skip_space();
  const size_t start = position_;
  const char first = ahead();
  Token::Kind kind = Token::Kind::Symbol;
  if (position_ >= text_.size()) {
    kind = Token::Kind::End;
  } else if (first == '"') {
    kind = Token::Kind::String;
    skip_string();
  } else if (is_digit(first)) {
    kind = Token::Kind::Number;
    const bool decimal = first != '0' || !in_word(ahead(1));
    const auto in_exponent = [&] { return (ahead() == '-' || ahead() == '+') && (text_[position_ - 1] | 0x20) == 'e'; };
    while (in_word(ahead()) || ahead() == '.' || (decimal && in_exponent())) ++position_;
  } else if (in_word(first) || ((first == '%' || first == '.') && in_word(ahead(1)))) {
    kind = first == '.' ? Token::Kind::Dotted : Token::Kind::Word;
    const auto at_colons = [&] { return first == '.' && ahead() == ':' && ahead(1) == ':'; };
    for (++position_; in_word(ahead()) || at_colons();) position_ += at_colons() ? 2 : 1;
  } else {
    position_ += (first == '<' || first == '>') && ahead(1) == first ? 2 : 1;
  }
  token_ = {kind, text_.substr(start, position_ - start), line_};
}

}  // namespace tpcheck::ptx
