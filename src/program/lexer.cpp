#include "program/lexer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <boost/locale/utf.hpp>
#include <iomanip>
#include <sstream>

#include "core/stray_text.h"

namespace tpcheck {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
constexpr std::string_view kLineEnds = "\r\n";

// A longer symbol goes before its prefixes.
constexpr auto kSymbols =
    std::to_array<std::string_view>({"<<<", ">>>", "...", "..", "//", "<=", ">=", "==", "!=", "(", ")", "[", "]", "{",
                                     "}",   ",",   ":",   "=",  "+",  "-",  "*",  "/",  "%",  "^", "<", ">", "."});

struct Bracket {
  std::string_view open;
  std::string_view close;
};
constexpr auto kBrackets = std::to_array<Bracket>({{"(", ")"}, {"[", "]"}, {"{", "}"}, {"<<<", ">>>"}});

// What other languages put in a program.
struct Stray {
  std::string_view text;
  std::string_view cause;
};
constexpr auto kStrays = std::to_array<Stray>({
    {"**", "write a power with `^`, not `**`"},
    {"@", "write a matrix product as matmul(a, b), not with `@`"},
    {"&", "write `and`, not `&`"},
    {"|", "write `or`, not `|`"},
    {"~", "write `not`, not `~`"},
    {";", "unexpected `;`: a statement ends with its line, and commas separate items"},
    {"\\", "unexpected `\\`: a statement continues on the next line while a bracket is open"},
    {"'", "write a string in double quotes"},
});

// The length of `text` up to the end of the run of `characters` that begins at `from`.
size_t run_end(std::string_view text, std::string_view characters, size_t from = 0) {
  return std::min(text.find_first_not_of(characters, from), text.size());
}

bool has_at(std::string_view text, size_t index, std::string_view characters) {
  return index < text.size() && characters.find(text[index]) != std::string_view::npos;
}

// Text pasted from a web page has no-break spaces.
size_t space_length(std::string_view text) {
  for (const std::string_view space : {"\u00a0", "\u202f"}) {
    if (text.starts_with(space)) return space.size();
  }
  return run_end(text, " \t\f");
}

void match_brackets(const Token& token, std::vector<Token>& open) {
  for (const Bracket& bracket : kBrackets) {
    if (token.is(bracket.open)) open.push_back(token);
    if (!token.is(bracket.close)) continue;
    if (open.empty()) throw InputError(token.location, fmt::format("`{}` closes no bracket", token.text));
    if (!open.back().is(bracket.open))
      throw InputError(open.back().location, fmt::format("this `{}` is closed by `{}` on line {}", open.back().text,
                                                         token.text, token.location.line));
    open.pop_back();
  }
}

bool heads_block(const std::vector<Token>& tokens) {
  const Token& first = tokens[0];
  return (first.is("function") || first.is("for") || first.is("if") || first.is("else")) &&
         (tokens.size() == 1 || !begins_result(tokens[1]));
}

}  // namespace

std::string spelling_of(const Token& token) {
  const std::string space = token.spaced ? " " : "";
  if (token.kind != Token::Kind::String) return space + token.text;
  std::ostringstream text;
  text << space << std::quoted(token.text);
  return text.str();
}

std::string spelling_of(std::span<const Token> tokens) {
  std::string text;
  for (const Token& token : tokens) text += spelling_of(token);
  return text.erase(0, text.find_first_not_of(' '));
}

bool begins_result(const Token& second) { return second.is("=") || second.is(":") || second.is(","); }

Lexer::Lexer(std::string_view text, Location start) : rest_(text), location_(std::move(start)) {
  if (const auto cause = wrong_encoding(rest_)) throw InputError(location_, *cause);
  if (rest_.starts_with("\ufeff")) rest_.remove_prefix(std::string_view("\ufeff").size());
}

std::vector<Token> Lexer::next_statement() {
  std::vector<Token> tokens;
  std::vector<Token> open;
  Location end;
  for (;;) {
    const bool spaced = skip_space(tokens.empty() || !open.empty());
    if (rest_.empty() || has_at(rest_, 0, kLineEnds)) break;
    const bool brace =
        open.empty() && (rest_[0] == '}' || (rest_[0] == '{' && (tokens.empty() || heads_block(tokens))));
    if (brace && tokens.empty()) return {token(), {.location = location_}};
    if (brace) break;
    tokens.push_back(token());
    tokens.back().spaced = spaced;
    match_brackets(tokens.back(), open);
    end = location_;
  }
  if (!open.empty()) throw InputError(open.back().location, fmt::format("this `{}` is never closed", open.back().text));
  if (!tokens.empty()) tokens.push_back({.location = end});
  return tokens;
}

bool Lexer::skip_space(bool across_lines) {
  const size_t before = rest_.size();
  for (;;) {
    while (const size_t length = space_length(rest_)) take(length);
    if (rest_.starts_with('#')) take(rest_.find_first_of(kLineEnds));
    if (!across_lines || !has_at(rest_, 0, kLineEnds)) return rest_.size() < before;
    rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : 1);
    ++location_.line;
    location_.column = 1;
  }
}

Token Lexer::token() {
  const Location start = location_;
  if (const size_t length = number_length(); length > 0) {
    const size_t whole = run_end(rest_, kNameCharacters, length);
    // As in 1e-5 with a pasted minus.
    if (whole > length && stray_character(rest_.substr(whole))) {
      take(whole);
      refuse_character();
    }
    if (whole > length)
      throw InputError(start,
                       fmt::format("`{}` is not a number: write it in decimal, like 2, 0.5 or 1e-5, with no suffix",
                                   rest_.substr(0, whole)));
    // Otherwise [4,096] would be a shape of two axes, and [0,05] a range.
    if (rest_[0] == '0' && has_at(rest_, 1, kDigits))
      throw InputError(start,
                       fmt::format("`{}` has a leading zero: a number has no decimal comma or thousands separator",
                                   rest_.substr(0, length)));
    return {Token::Kind::Number, take(length), start};
  }
  if (const size_t length = name_length(); length > 0) return {Token::Kind::Name, take(length), start};
  if (rest_.starts_with('"')) return {Token::Kind::String, string_contents(), start};
  for (const Stray& stray : kStrays) {
    if (rest_.starts_with(stray.text)) throw InputError(start, std::string(stray.cause));
  }
  for (const std::string_view symbol : kSymbols) {
    if (rest_.starts_with(symbol)) return {Token::Kind::Symbol, take(symbol.size()), start};
  }
  refuse_character();
}

size_t Lexer::number_length() const {
  size_t length = run_end(rest_, kDigits);
  // The point of `1..8` is not the number's.
  if (has_at(rest_, length, ".") && (length > 0 ? !has_at(rest_, length + 1, ".") : has_at(rest_, 1, kDigits)))
    length = run_end(rest_, kDigits, length + 1);
  if (length == 0 || !has_at(rest_, length, "eE")) return length;
  const size_t exponent = length + (has_at(rest_, length + 1, "+-") ? 2 : 1);
  return has_at(rest_, exponent, kDigits) ? run_end(rest_, kDigits, exponent) : length;
}

// A qualified name has parts after dots, as in `block.3.w` and `h.{i - 1}`.
size_t Lexer::name_length() const {
  size_t length = run_end(rest_, kNameCharacters);
  while (length > 0 && has_at(rest_, length, ".")) {
    const size_t part = length + 1;
    if (has_at(rest_, part, "{")) {
      const size_t close = rest_.find_first_of("}\r\n", part);
      if (!has_at(rest_, close, "}")) break;
      length = close + 1;
    } else if (has_at(rest_, part, kNameCharacters)) {
      length = run_end(rest_, kNameCharacters, part);
    } else {
      break;
    }
  }
  return length;
}

std::string Lexer::string_contents() {
  const Location start = location_;
  take(1);
  std::string contents;
  while (!rest_.starts_with('"')) {
    if (rest_.empty() || has_at(rest_, 0, kLineEnds))
      throw InputError(start,
                       contents.find("\u201d") != std::string::npos || contents.find("\u201c") != std::string::npos
                           ? "this string ends with a curly quote: write a straight one, \""
                           : "this string has no closing straight quote on its line");
    if (rest_.starts_with("\\\"") || rest_.starts_with("\\\\")) take(1);
    contents += take(1);
  }
  take(1);
  return contents;
}

std::string Lexer::take(size_t length) {
  std::string taken(rest_.substr(0, length));
  rest_.remove_prefix(taken.size());
  location_.column +=
      static_cast<int>(std::count_if(taken.begin(), taken.end(), boost::locale::utf::utf_traits<char>::is_lead));
  return taken;
}

void Lexer::refuse_character() const {
  throw InputError(location_, stray_character(rest_).value_or(fmt::format("unexpected character `{}`", rest_[0])));
}

}  // namespace tpcheck
