#include "numeric/encoding.h"

#include <algorithm>
#include <array>

namespace tpcheck {
namespace {

using enum BlockFormat;

constexpr auto kLayouts = std::to_array<BlockLayout>({
    {Q4_0, "q4_0", 32, 18, true},         {Q4_1, "q4_1", 32, 20, true},        {Q5_0, "q5_0", 32, 22, true},
    {Q5_1, "q5_1", 32, 24, true},         {Q8_0, "q8_0", 32, 34, true},        {Q8_1, "q8_1", 32, 36, true},
    {Q2_K, "q2_k", 256, 84, false},       {Q3_K, "q3_k", 256, 110, false},     {Q4_K, "q4_k", 256, 144, false},
    {Q5_K, "q5_k", 256, 176, false},      {Q6_K, "q6_k", 256, 210, false},     {Q8_K, "q8_k", 256, 292, true},
    {IQ2_XXS, "iq2_xxs", 256, 66, false}, {IQ2_XS, "iq2_xs", 256, 74, false},  {IQ3_XXS, "iq3_xxs", 256, 98, false},
    {IQ1_S, "iq1_s", 256, 50, false},     {IQ4_NL, "iq4_nl", 32, 18, false},   {IQ3_S, "iq3_s", 256, 110, false},
    {IQ2_S, "iq2_s", 256, 82, false},     {IQ4_XS, "iq4_xs", 256, 136, false}, {IQ1_M, "iq1_m", 256, 56, false},
    {TQ1_0, "tq1_0", 256, 54, false},     {TQ2_0, "tq2_0", 256, 66, false},    {MXFP4, "mxfp4", 32, 17, true},
    {NVFP4, "nvfp4", 64, 36, true},       {Q1_0, "q1_0", 128, 18, false},      {Q2_0, "q2_0", 64, 18, false},
});

template <class Predicate>
std::optional<BlockFormat> find_format(Predicate matches) {
  const auto* layout = std::find_if(kLayouts.begin(), kLayouts.end(), matches);
  return layout == kLayouts.end() ? std::nullopt : std::optional(layout->format);
}

}  // namespace

const BlockLayout& layout_of(BlockFormat format) {
  return *std::find_if(kLayouts.begin(), kLayouts.end(), [&](const BlockLayout& row) { return row.format == format; });
}

std::optional<BlockFormat> block_format_named(std::string_view name) {
  return find_format([&](const BlockLayout& row) { return row.name == name; });
}

std::optional<BlockFormat> block_format_with_id(uint32_t ggml_type) {
  return find_format([&](const BlockLayout& row) { return static_cast<uint32_t>(row.format) == ggml_type; });
}

std::string_view name_of(const Encoding& encoding) {
  constexpr std::array<std::string_view, 4> kCodes = {"int8", "two int8 words", "e4m3", "e5m2"};
  const auto* scaled = std::get_if<ScaledCodes>(&encoding);
  return scaled != nullptr ? kCodes[static_cast<size_t>(scaled->code)]
                           : layout_of(std::get<BlockFormat>(encoding)).name;
}

}  // namespace tpcheck
