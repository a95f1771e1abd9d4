#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tpcheck {

// Parsed JSON takes up to a hundred bytes for each value. docs/limits.md states these.
struct JsonLimits {
  int64_t depth = 32;
  int64_t values = 1 << 25;
  int64_t containers = 1 << 22;  // Objects and lists.
  // Of one object. An ordered object searches its keys one by one. Where this is set, a key may not repeat.
  std::optional<int64_t> keys;
};

// Why this text must not be parsed, as in "it is nested more than 32 deep". Malformed text is left to the parser.
// It builds nothing, and takes linear time, which a parse with a callback does not.
std::optional<std::string> excess_in(std::string_view text, const JsonLimits& limits = {});

}  // namespace tpcheck
