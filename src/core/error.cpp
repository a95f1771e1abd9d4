#include "core/error.h"

#include <fmt/core.h>

#include <filesystem>

namespace tpcheck {

std::string to_string(const Location& location) {
  return location.line > 0 ? fmt::format("{}:{}", location.file, location.line) : location.file;
}

void broken_invariant(const char* condition, const char* file, int line) {
  throw std::logic_error(fmt::format("{} ({}:{})", condition, std::filesystem::path(file).filename().string(), line));
}

}  // namespace tpcheck
