#include "program/unbuilt.h"

#include <fmt/core.h>

#include <array>

namespace tpcheck {
namespace {

struct Feature {
  Place place;
  std::string_view words;  // Separated by spaces.
  std::string_view name;
};

constexpr auto kUnbuilt = std::to_array<Feature>({
    {Place::Launch, "[", "Triton launches"},
    {Place::SourceFile, ".py", "Triton sources"},
});

}  // namespace

void refuse_unbuilt(Place place, std::string_view word, const Location& location) {
  for (const Feature& feature : kUnbuilt) {
    if (feature.place == place &&
        fmt::format(" {} ", feature.words).find(fmt::format(" {} ", word)) != std::string::npos)
      throw Unsupported(location, fmt::format("not supported yet: {} (`{}`)", feature.name, word));
  }
}

}  // namespace tpcheck
