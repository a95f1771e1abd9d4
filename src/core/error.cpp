#include "core/error.h"

#include <fmt/core.h>

namespace tpcheck {

std::string to_string(const Location& location) {
  return location.line > 0 ? fmt::format("{}:{}", location.file, location.line) : location.file;
}

void broken_invariant(const char* condition, const char* file, int line) {
  throw std::logic_error(fmt::format("{} ({}:{})", condition, file, line));
}

}  // namespace tpcheck
