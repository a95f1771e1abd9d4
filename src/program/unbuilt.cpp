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

constexpr std::string_view kBlockFormats =
    "q1_0 q2_0 q4_0 q4_1 q5_0 q5_1 q8_0 q8_1 q2_k q3_k q4_k q5_k q6_k q8_k iq1_s iq1_m iq2_xxs iq2_xs iq2_s iq3_xxs "
    "iq3_s iq4_nl iq4_xs tq1_0 tq2_0 mxfp4 nvfp4";

constexpr auto kUnbuilt = std::to_array<Feature>({
    {Place::Statement, "given", "structured inputs"},
    {Place::Statement, "state next steps", "recurrent state"},
    {Place::Statement, "tensors", "tensor declarations in JSON"},
    {Place::Statement, "record", "half-precision records"},
    {Place::Type, kBlockFormats, "block formats"},
    {Place::Type, "tensor_core", "the tensor core's own accumulator"},
    {Place::Value, "undefined", "undefined elements"},
    {Place::Function, "rows", "checkpoint rows read in place"},
    {Place::Function, "quant", "quantized activations"},
    {Place::Function, "attention rope", "attention operations"},
    {Place::Argument, "products partials chunk", "coarser arithmetic inside a sum"},
    {Place::Argument, "empty", "a choice of result for an empty row"},
    {Place::Trailer, "into", "outputs that overwrite a buffer"},
    {Place::Trailer, "strides offset", "buffers that are not packed"},
    {Place::Trailer, "at chip", "placement on the RDU"},
    {Place::Trailer, "once for", "runs of several steps"},
    {Place::Allow, "outside-plan", "kernels that rearrange the algebra"},
    {Place::Allow, "at", "waivers of findings"},
    {Place::Allow, ".approx", "allowing approximations other than tanh.approx"},
    {Place::Launch, "<", "kernel templates"},
    {Place::Launch, "[", "Triton launches"},
    {Place::Launch, "{", "struct arguments"},
    {Place::SourceFile, ".py", "Triton sources"},
    {Place::CheckpointFile, ".gguf", "GGUF checkpoints"},
    {Place::CheckpointFile, ".json", "checkpoints split by an index"},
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
