#pragma once

#include <fmt/core.h>

#include <cmath>
#include <string>

// Four digits, rounded in the direction that keeps a bound true.
namespace tpcheck {

inline std::string rounded_up(double value) {
  std::string text = fmt::format("{:.4g}", value + 0.0);
  if (std::strtod(text.c_str(), nullptr) >= value) return text;
  return fmt::format("{:.4g}", value + 0.5001 * std::pow(10.0, std::floor(std::log10(std::abs(value))) - 3));
}

inline std::string rounded_down(double value) {
  return fmt::format("{:.4g}", 0.0 - std::strtod(rounded_up(-value).c_str(), nullptr));
}

}  // namespace tpcheck
