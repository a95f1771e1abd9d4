#include "core/environment.h"

#include <fmt/core.h>

#include <cstdlib>
#include <regex>

namespace tpcheck {

std::string expand_variables(const std::string& text, const Location& where) {
  static const std::regex kVariable(R"(\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\}))");
  std::string expanded;
  std::string rest = text;
  for (std::smatch match; std::regex_search(rest, match, kVariable); rest = match.suffix()) {
    const std::string name = match.str(1) + match.str(2);
    const char* value = std::getenv(name.c_str());
    if (value == nullptr) throw InputError(where, fmt::format("\"{}\" needs ${}, which is not set", text, name));
    expanded += match.prefix().str() + value;
  }
  return expanded + rest;
}

}  // namespace tpcheck
