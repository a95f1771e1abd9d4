#include "data/encoded.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <cmath>
#include <cstdlib>

#include "core/error.h"
#include "core/parallel.h"
#include "data/block_quantizers.h"
#include "data/scaled_codes.h"
#include "numeric/block_packing.h"

namespace tpcheck {
namespace {

constexpr int64_t kValuesPerTask = 1 << 17;

// A tensor that `fill` writes once. Faulting in small pages would take longer than decoding into them.
template <class Element, class Fill>
Tensor filled(Scalar type, const Shape& shape, Fill fill) {
  constexpr size_t kHugePage = 2 << 20;
  const size_t size = element_count(shape) * sizeof(Element);
  const size_t alignment = size >= kHugePage ? kHugePage : 64;
  const size_t capacity = (size + alignment - 1) / alignment * alignment;
  const std::shared_ptr<void> memory(std::aligned_alloc(alignment, capacity), std::free);
  if (!memory) throw std::bad_alloc();
  if (alignment == kHugePage) madvise(memory.get(), capacity, MADV_HUGEPAGE);
  fill(static_cast<Element*>(memory.get()));
  return {type, shape, {static_cast<const std::byte*>(memory.get()), size}, memory};
}

void read_floats(const Tensor& values, int64_t first, int64_t count, float* result) {
  if (values.type() == Scalar::F32) {
    std::memcpy(result, &values.bytes()[first * sizeof(float)], count * sizeof(float));
    return;
  }
  for (int64_t i = 0; i < count; ++i) result[i] = static_cast<float>(round_to(values.value(first + i), Scalar::F32));
}

}  // namespace

Shape byte_shape(const Encoding& encoding, const Shape& shape) {
  if (const auto* scaled = std::get_if<ScaledCodes>(&encoding)) return {ScaledLayout(*scaled, shape).bytes};
  const BlockLayout& layout = layout_of(std::get<BlockFormat>(encoding));
  TPCHECK_ASSERT(!shape.empty() && shape.back() % layout.values == 0);
  Shape result = shape;
  result.back() = shape.back() / layout.values * layout.bytes;
  return result;
}

Tensor decoded(const Encoding& encoding, const Shape& shape, const Tensor& bytes) {
  const Encoded source = {encoding, bytes.reshaped(byte_shape(encoding, shape))};
  TPCHECK_ASSERT(bytes.type() == Scalar::U8);
  const std::byte* buffer = bytes.bytes().data();
  if (const auto* scaled = std::get_if<ScaledCodes>(&encoding))
    return filled<double>(Scalar::F64, shape, [&](double* values) { decode_scaled(*scaled, shape, buffer, values); })
        .decoded_from(source);
  const BlockLayout& layout = layout_of(std::get<BlockFormat>(encoding));
  const auto fill = [&](float* values) {
    parallel_for(bytes.size() / layout.bytes, kValuesPerTask / layout.values, [&](int64_t begin, int64_t end) {
      decode_blocks(layout.format, buffer + begin * layout.bytes, end - begin, values + begin * layout.values);
    });
  };
  return filled<float>(Scalar::F32, shape, fill).decoded_from(source);
}

Tensor quantized(const Encoding& encoding, const Tensor& values, QuantizerChoices choices) {
  const Shape shape = byte_shape(encoding, values.shape());
  std::vector<std::byte> bytes(element_count(shape));
  if (const auto* scaled = std::get_if<ScaledCodes>(&encoding)) {
    std::vector<float> floats(values.size());
    read_floats(values, 0, values.size(), floats.data());
    quantize_scaled(*scaled, values.shape(), floats.data(), choices.other_tie_rule, bytes.data());
  } else {
    const BlockLayout& layout = layout_of(std::get<BlockFormat>(encoding));
    parallel_for(values.size() / layout.values, kValuesPerTask / layout.values, [&](int64_t begin, int64_t end) {
      std::array<float, kMaxBlockValues> floats{};
      for (int64_t block = begin; block < end; ++block) {
        read_floats(values, block * layout.values, layout.values, floats.data());
        pack_block(layout.format, quantize_block(layout.format, floats.data(), choices), &bytes[block * layout.bytes]);
      }
    });
  }
  return decoded(encoding, values.shape(), Tensor(Scalar::U8, shape, std::move(bytes)));
}

std::string block_name(const Tensor& blocks, int64_t index) {
  const int64_t in_row = blocks.shape().back() / layout_of(std::get<BlockFormat>(blocks.encoded()->encoding)).values;
  if (blocks.shape().size() == 1) return fmt::format("block {}", index);
  return fmt::format("block {} of row {}", index % in_row, index / in_row);
}

std::optional<std::string> first_bad_block(const Tensor& blocks) {
  const auto describe = [](const std::string& block, std::string_view field, double value) {
    return fmt::format("{} has the {} {}", block, field, std::isnan(value) ? "NaN" : fmt::format("{}", value));
  };
  const std::byte* buffer = blocks.in_memory().bytes().data();
  if (const auto* scaled = std::get_if<ScaledCodes>(&blocks.encoded()->encoding)) {
    const ScaledLayout layout(*scaled, blocks.shape());
    for (int64_t tile = 0; tile < layout.scale_count; ++tile) {
      float scale = 0;
      std::memcpy(&scale, buffer + layout.scales_at + tile * sizeof scale, sizeof scale);
      if (!std::isfinite(scale)) return describe(fmt::format("block {}", tile), "scale", scale);
    }
    return std::nullopt;
  }
  const BlockLayout& layout = layout_of(std::get<BlockFormat>(blocks.encoded()->encoding));
  const BlockCoding coding = coding_of(layout.format);
  for (int64_t block = 0; block < blocks.size() / layout.values; ++block) {
    const BlockFields fields = unpack_block(layout.format, buffer + block * layout.bytes);
    // OCP's microscaling specification keeps the last exponent for NaN.
    const bool reserved = coding.scale_kind == BlockCoding::Scale::PowerOfTwo && fields.scale == 255;
    const std::array<std::pair<std::string_view, double>, 3> numbers = {
        {{"scale", reserved ? kNaN : coding.scale(fields.scale)},
         {"minimum", float_of_half(fields.minimum)},
         {"sum", float_of_half(fields.sum)}}};
    for (const auto& [field, value] : numbers) {
      if (!std::isfinite(value)) return describe(block_name(blocks, block), field, value);
    }
  }
  return std::nullopt;
}

}  // namespace tpcheck
