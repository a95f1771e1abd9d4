#include "device/kernel_names.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>
#include <vector>

namespace tpcheck {
namespace {

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$'; }

// Gives words, numbers, whole literals and single other characters. It skips directives.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) {}

  // Empty at the end.
  std::string_view next() {
    for (take(rest_.find_first_not_of(kSpace)); rest_.starts_with('#'); take(rest_.find_first_not_of(kSpace)))
      note_directive(take(rest_.find('\n')));
    if (rest_.empty()) return rest_;
    if (rest_[0] == '"' || rest_[0] == '\'') return take(literal_length());
    const bool is_number = std::isdigit(static_cast<unsigned char>(rest_[0])) != 0;
    const size_t length =
        std::ranges::find_if_not(rest_, [&](char c) { return is_word_character(c) || (is_number && c == '\''); }) -
        rest_.begin();
    const std::string_view word = take(std::max<size_t>(length, 1));
    return word.ends_with('R') && rest_.starts_with('"') ? take(raw_string_length()) : word;
  }

  // Of the last token.
  std::string_view file() const { return file_; }

  // After an opening parenthesis.
  void skip_to_closing() {
    for (int depth = 1; depth > 0 && !rest_.empty();) {
      const std::string_view token = next();
      depth += static_cast<int>(token == "(") - static_cast<int>(token == ")");
    }
  }

  bool accept(std::string_view text) { return rest_.starts_with(text) && !take(text.size()).empty(); }

 private:
  static constexpr std::string_view kSpace = " \t\n\r\f\v";

  std::string_view take(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  // A line marker is `# 12 "FILE"`, and perhaps some numbers.
  void note_directive(std::string_view line) {
    const size_t open = line.find('"');
    if (line.starts_with("# ") && open != std::string_view::npos)
      file_ = line.substr(open + 1, line.rfind('"') - open - 1);
  }

  size_t literal_length() const {
    size_t at = 1;
    while (at < rest_.size() && rest_[at] != rest_[0] && rest_[at] != '\n') at += rest_[at] == '\\' ? 2 : 1;
    return at + 1;
  }

  size_t raw_string_length() const {
    const std::string ending = ")" + std::string(rest_.substr(1, rest_.find('(') - 1)) + '"';
    return std::min(rest_.find(ending), rest_.size()) + ending.size();
  }

  std::string_view rest_;
  std::string_view file_;
};

// The name before the parameters. There is none in a specialization, and a qualified one was declared before.
std::optional<std::string_view> declared_name(Tokens& tokens) {
  std::string_view before;
  std::string_view last;
  for (std::string_view token = tokens.next(); !token.empty() && token != ";"; token = tokens.next()) {
    if (token == "(") {
      tokens.skip_to_closing();
      if (last != "__attribute__" && last != "decltype" && last != "[")
        return !last.empty() && is_word_character(last[0]) && before != ":" ? std::optional(last) : std::nullopt;
    }
    if (token == "<") {
      // The arguments of a return type such as `enable_if_t<(N > 1)>`, or of a specialization.
      for (int depth = 1; depth > 0 && !token.empty();) {
        token = tokens.next();
        if (token == "(") tokens.skip_to_closing();
        depth += static_cast<int>(token == "<") - static_cast<int>(token == ">");
      }
    }
    before = std::exchange(last, token);
  }
  return std::nullopt;
}

// After `namespace`, up to its brace: "a::b::", or "" for an anonymous one. Nothing for an alias or a `using`.
std::optional<std::string> opened_namespace(Tokens& tokens) {
  std::string name;
  for (std::string_view token = tokens.next(); token != "{"; token = tokens.next()) {
    if (token.empty() || token == ";") return std::nullopt;
    if (token == "(") tokens.skip_to_closing();
    if (is_word_character(token[0]) && token != "__attribute__" && token != "inline") (name += token) += "::";
  }
  return name;
}

}  // namespace

KernelNames kernel_names_in(std::string_view preprocessed) {
  KernelNames names;
  std::vector<std::string> scopes = {""};  // The prefix of names, within each open brace.
  Tokens tokens(preprocessed);
  for (std::string_view token = tokens.next(); !token.empty(); token = tokens.next()) {
    if (token == "{") scopes.push_back(scopes.back());
    if (token == "}" && scopes.size() > 1) scopes.pop_back();
    if (const auto opened = token == "namespace" ? opened_namespace(tokens) : std::nullopt)
      scopes.push_back(scopes.back() + *opened);
    // What CUDA's headers make of `__global__`.
    if (token != "__attribute__" || !tokens.accept("((global))")) continue;
    if (const auto name = declared_name(tokens)) names[scopes.back() + std::string(*name)] = tokens.file();
  }
  return names;
}

}  // namespace tpcheck
