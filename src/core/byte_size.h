#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>

namespace tpcheck {

// "96 KiB", "1.5 GiB".
inline std::string size_text(int64_t bytes) {
  auto count = static_cast<double>(bytes);
  const char* unit = "B";
  for (const char* larger : {"KiB", "MiB", "GiB", "TiB"}) {
    if (count < 1024) break;
    count /= 1024;
    unit = larger;
  }
  return fmt::format("{:.4g} {}", count, unit);
}

}  // namespace tpcheck
