#include "program/block_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/parallel.h"
#include "data/block_quantizers.h"
#include "data/encoded.h"
#include "numeric/block_packing.h"
#include "program/values.h"

namespace tpcheck {
namespace {

using BlockValues = std::array<float, kMaxBlockValues>;

bool has_finite_sum(const BlockFields& fields) { return std::isfinite(float_of_half(fields.sum)); }

bool decodes_within(BlockFormat format, const BlockFields& fields, Range range) {
  std::array<std::byte, sizeof(BlockFields)> bytes{};
  BlockValues values{};
  pack_block(format, fields, bytes.data());
  decode_blocks(format, bytes.data(), 1, values.data());
  return has_finite_sum(fields) && std::all_of(values.begin(), values.begin() + layout_of(format).values,
                                               [&](float x) { return x >= range.lo && x <= range.hi; });
}

// Rounding may carry a value past an end of the range, so the values are clipped ever further from the ends.
std::optional<BlockFields> constant_block(const ValidBlocks& any, std::span<float> values, Range range) {
  const BlockFormat format = any.format();
  const Range reach = {std::max(range.lo, any.range().lo), std::min(range.hi, any.range().hi)};
  if (reach.lo > reach.hi) return std::nullopt;
  for (int exponent = -12; exponent < 0; ++exponent) {
    const BlockFields fields =
        layout_of(format).has_quantizer ? quantize_block(format, values.data()) : any.fit(values);
    if (decodes_within(format, fields, range)) return fields;
    const double margin = (reach.hi - reach.lo) * power_of_two(exponent);
    for (float& x : values) x = static_cast<float>(std::min(std::max<double>(x, reach.lo + margin), reach.hi - margin));
  }
  return std::nullopt;
}

// Q8_K's sums are exact, though ggml does not write them for a block of zeros.
bool sums_agree(BlockFormat format, const BlockFields& fields) {
  if (format != BlockFormat::Q8_1 && format != BlockFormat::Q8_K) return true;
  const float scale = coding_of(format).scale(fields.scale);
  BlockFields own = fields;
  set_block_sums(format, scale, own);
  if (format == BlockFormat::Q8_K) return scale == 0 || own.code_sums == fields.code_sums;
  const auto* codes = reinterpret_cast<const int8_t*>(fields.codes.data());
  const double sum = static_cast<double>(scale) * std::accumulate(codes, codes + 32, 0);
  return std::abs(float_of_half(fields.sum) - sum) <= largest_sum_gap(std::abs(scale), std::abs(sum));
}

ValidBlocks valid_blocks(const TensorDecl& tensor, Range range) {
  ValidBlocks blocks(*tensor.blocks, range);
  if (blocks.exist()) return blocks;
  throw InputError(tensor.location,
                   fmt::format("no {} block of `{}` fits {}: a range bounds every value that the scales can encode, {}",
                               name_of(*tensor.blocks), tensor.name, range_name(tensor),
                               blocks.coding().counts == 0 ? "and the codes have both signs" : "the f16 minimum too"));
}

}  // namespace

// The sum is of the values before or after they were rounded, each by up to half the scale, and the scale and the sum
// were then rounded to f16.
double largest_sum_gap(double scale, double sum) { return 16.1 * scale + 0x1p-9 * sum + 0x1p-12; }

Tensor make_blocks(BlockFormat format, const Shape& shape, Random random,
                   const std::function<BlockFields(int64_t, Random&)>& block) {
  const BlockLayout& layout = layout_of(format);
  const int64_t count = element_count(shape) / layout.values;
  const int64_t part = kPartLength / layout.values;
  const uint64_t seed = random.bits();
  std::vector<std::byte> bytes(count * layout.bytes);
  parallel_for(count, part, [&](int64_t begin, int64_t end) {
    Random own(seed, {}, begin / part);
    for (int64_t i = begin; i < end; ++i) pack_block(format, block(i, own), &bytes[i * layout.bytes]);
  });
  return decoded(format, shape, Tensor(Scalar::U8, byte_shape(format, shape), std::move(bytes)));
}

Tensor drawn_blocks(const TensorDecl& tensor, const Shape& shape, Range range, uint64_t seed) {
  const ValidBlocks valid = valid_blocks(tensor, range);
  return make_blocks(valid.format(), shape, Random(seed, tensor.name),
                     [&](int64_t, Random& random) { return valid.draw(random); });
}

Tensor blocks_near(const Tensor& values, const TensorDecl& tensor, Range range) {
  const BlockLayout& layout = layout_of(*tensor.blocks);
  const ValidBlocks any(layout.format, {-kInfinity, kInfinity});
  const ValidBlocks valid(layout.format, range);
  const bool exist = valid.exist();
  return make_blocks(layout.format, values.shape(), Random(0), [&](int64_t index, Random&) {
    BlockValues floats{};
    const std::span<float> block(floats.data(), layout.values);
    for (int i = 0; i < layout.values; ++i) block[i] = static_cast<float>(values.value(index * layout.values + i));
    if (!tensor.varies()) {
      if (const auto fields = constant_block(any, block, range)) return *fields;
    } else if (layout.has_quantizer) {
      const BlockFields fields = quantize_block(layout.format, block.data());
      if (!valid.escape(fields) && has_finite_sum(fields)) return fields;
    }
    return exist ? valid.fit(block) : valid_blocks(tensor, range).fit(block);
  });
}

std::optional<std::string> first_invalid_block(const Tensor& blocks, Range range) {
  if (auto bad = first_bad_block(blocks)) return bad;
  const BlockLayout& layout = layout_of(std::get<BlockFormat>(blocks.encoded()->encoding));
  const ValidBlocks valid(layout.format, range);
  for (int64_t i = 0; i < blocks.size() / layout.values; ++i) {
    const BlockFields fields = unpack_block(layout.format, &blocks.in_memory().bytes()[i * layout.bytes]);
    if (const auto value = valid.escape(fields))
      return fmt::format("{} has scales that encode {}", block_name(blocks, i), *value);
    if (!sums_agree(layout.format, fields))
      return fmt::format("{} stores a sum that is not that of its values", block_name(blocks, i));
  }
  return std::nullopt;
}

}  // namespace tpcheck
