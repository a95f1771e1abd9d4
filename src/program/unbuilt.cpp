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
    {Place::Type, "tensor_core", "the tensor core's own accumulator"},
    {Place::Argument, "products chunk", "coarser arithmetic inside a sum"},
    {Place::Argument, "partials", "split sums in an operation other than matmul, sum and mean"},
    {Place::Argument, "empty", "a choice of result for an empty row"},
    {Place::Allow, "outside-plan", "kernels that rearrange the algebra"},
    {Place::Allow, "at", "waivers of findings"},
    {Place::Allow, ".approx", "allowing approximations other than tanh.approx"},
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
