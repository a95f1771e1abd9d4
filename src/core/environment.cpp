#include "core/environment.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

namespace tpcheck {
namespace {

std::string_view leading_name(std::string_view text) {
  const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (text.empty() || (text[0] >= '0' && text[0] <= '9')) return {};
  return {text.begin(), std::ranges::find_if_not(text, in_name)};
}

}  // namespace

// std::regex would recurse for each character of a name, and overflow the stack on a long one.
std::string expand_variables(const std::string& text, const Location& where) {
  std::string expanded;
  for (std::string_view rest = text; !rest.empty();) {
    const bool is_braced = rest.starts_with("${");
    const size_t start = is_braced ? 2 : 1;
    const std::string name(rest[0] == '$' ? leading_name(rest.substr(start)) : "");
    if (name.empty() || (is_braced && !rest.substr(start + name.size()).starts_with('}'))) {
      expanded += rest[0];
      rest.remove_prefix(1);
      continue;
    }
    const char* value = std::getenv(name.c_str());
    if (value == nullptr) throw InputError(where, fmt::format("\"{}\" needs ${}, which is not set", text, name));
    expanded += value;
    rest.remove_prefix(start + name.size() + (is_braced ? 1 : 0));
  }
  return expanded;
}

}  // namespace tpcheck
