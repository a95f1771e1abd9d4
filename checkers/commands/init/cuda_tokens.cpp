#include "checkers/commands/init/cuda_tokens.h"

#include <algorithm>
#include <set>

#include "device/source_text.h"

namespace tpcheck {
namespace fs = std::filesystem;
namespace {

using Words = CudaTokens::Words;

bool is_word_letter(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_'; }

size_t end_of(std::string_view text, std::string_view closing, size_t from) {
  const size_t at = text.find(closing, from);
  return at == std::string_view::npos ? text.size() : at + closing.size();
}

size_t token_length(std::string_view text) {
  if (text.starts_with("/*")) return end_of(text, "*/", 2);
  if (text.starts_with("//")) return std::min(text.find('\n'), text.size());
  if (text.starts_with("R\"(")) return end_of(text, ")\"", 3);
  if (text.starts_with("\\\r\n")) return 3;
  if (text.starts_with("\\\n") || text.starts_with("::")) return 2;
  size_t length = 1;
  if (text[0] == '"' || text[0] == '\'') {
    while (length < text.size() && text[length] != text[0] && text[length] != '\n')
      length += text[length] == '\\' ? 2 : 1;
    return std::min(length + 1, text.size());
  }
  const bool is_number = std::isdigit(static_cast<unsigned char>(text[0])) != 0;
  const auto continues = [&](char letter) {
    return is_word_letter(letter) ||
           (is_number && (letter == '.' || letter == '\'' || (letter == '-' && text[length - 1] == 'e')));
  };
  while (is_word_letter(text[0]) && length < text.size() && continues(text[length])) ++length;
  return length;
}

std::vector<Words> lines_of(std::string_view text) {
  std::vector<Words> lines(1);
  while (!text.empty()) {
    const std::string_view token = text.substr(0, token_length(text));
    text.remove_prefix(token.size());
    if (token == "\n") lines.emplace_back();
    const bool is_blank = std::isspace(static_cast<unsigned char>(token[0])) != 0 || token[0] == '\\';
    if (!is_blank && !token.starts_with("//") && !token.starts_with("/*")) lines.back().emplace_back(token);
  }
  return lines;
}

// Returns the file's own words. Both sides of a condition are read, unless it is `#if 0`, or each opens a bracket.
Words read(const fs::path& file, std::set<fs::path>& seen, CudaTokens& tokens) {
  Words own;
  int skipped_depth = 0;
  std::ptrdiff_t branch = 0;  // Where the latest began.
  for (const Words& line : lines_of(read_source(file))) {
    const std::string directive = line.size() > 1 && line[0] == "#" ? line[1] : "";
    if (skipped_depth > 0) {
      if (directive.starts_with("if")) ++skipped_depth;
      if (directive == "endif" || (directive.starts_with("el") && skipped_depth == 1)) --skipped_depth;
    } else if (directive.empty()) {
      std::ranges::copy_if(line, std::back_inserter(own), [](const std::string& word) { return !word.ends_with('"'); });
    } else if (line == Words{"#", "if", "0"}) {
      skipped_depth = 1;
    } else if (directive.starts_with("if")) {
      branch = std::ssize(own);
    } else if (directive.starts_with("el")) {
      const auto count = [&](const char* word) { return std::count(own.begin() + branch, own.end(), word); };
      if (count("(") + count("{") > count(")") + count("}")) skipped_depth = 1;
    } else if (directive == "define" && line.size() > 2) {
      if (line.size() == 3 || line[3] != "(") tokens.macros[line[2]] = Words(line.begin() + 3, line.end());
      if (std::ranges::count(line, "__global__") > 0) tokens.has_kernel_macro = true;
    } else if (directive == "include" && line.size() == 3 && line[2].size() > 2) {
      std::error_code ignored;
      const fs::path header = fs::canonical(file.parent_path() / line[2].substr(1, line[2].size() - 2), ignored);
      if (!fs::is_regular_file(header, ignored) || !seen.insert(header).second) continue;
      const Words included = read(header, seen, tokens);
      tokens.words.insert(tokens.words.end(), included.begin(), included.end());
    }
  }
  return own;
}

}  // namespace

CudaTokens read_cuda_tokens(const fs::path& file) {
  CudaTokens tokens;
  std::set<fs::path> seen;
  const Words own = read(file, seen, tokens);
  tokens.first_own = tokens.words.size();
  tokens.words.insert(tokens.words.end(), own.begin(), own.end());
  return tokens;
}

}  // namespace tpcheck
