#include "data/encoded.h"

#include <fmt/core.h>

#include <cmath>
#include <cstdlib>

#include "core/error.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "data/block_quantizers.h"
#include "data/scaled_codes.h"
#include "numeric/block_packing.h"
#include "numeric/vectorized.h"

namespace tpcheck {
namespace {

constexpr int64_t kValuesPerTask = 1 << 17;

// A tensor that `fill` writes once. Faulting in small pages would take longer than decoding into them.
template <class Element, class Fill>
Tensor filled(Scalar type, const Shape& shape, Fill fill) {
  const size_t size = element_count(shape) * sizeof(Element);
  const size_t alignment = size >= kHugePageBytes ? kHugePageBytes : 64;
  const size_t capacity = (size + alignment - 1) / alignment * alignment;
  const std::shared_ptr<void> memory(std::aligned_alloc(alignment, capacity), std::free);
  if (!memory) throw std::bad_alloc();
  prefer_huge_pages(memory.get(), capacity);
  fill(static_cast<Element*>(memory.get()));
  return {type, shape, {static_cast<const std::byte*>(memory.get()), size}, memory};
}

template <Scalar kType>
void widen(const std::byte* halves, int64_t count, float* __restrict result) {
  for (int64_t i = 0; i < count; ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, halves + 2 * i, 2);
    result[i] = kType == Scalar::F16 ? float_of_half(bits) : std::bit_cast<float>(uint32_t{bits} << 16);
  }
}

std::string field_text(std::string_view field, double value) {
  return fmt::format("the {} {}", field, std::isnan(value) ? "NaN" : fmt::format("{}", value));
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

Tensor as_floats(const Tensor& values) {
  const std::byte* bytes = values.bytes().data();
  if (values.type() == Scalar::F32 && reinterpret_cast<uintptr_t>(bytes) % alignof(float) == 0) return values;
  return filled<float>(Scalar::F32, values.shape(), [&](float* result) {
    parallel_for(values.size(), kValuesPerTask, [&](int64_t begin, int64_t end) {
      if (values.type() == Scalar::F16)
        return vectorized<widen<Scalar::F16>>()(bytes + 2 * begin, end - begin, result + begin);
      if (values.type() == Scalar::BF16)
        return vectorized<widen<Scalar::BF16>>()(bytes + 2 * begin, end - begin, result + begin);
      for (int64_t i = begin; i < end; ++i) result[i] = static_cast<float>(round_to(values.value(i), Scalar::F32));
    });
  });
}

Tensor quantized(const Encoding& encoding, const Tensor& values, QuantizerChoices choices) {
  const Tensor rounded = as_floats(values);
  const auto* floats = reinterpret_cast<const float*>(rounded.bytes().data());
  const Shape shape = byte_shape(encoding, values.shape());
  std::vector<std::byte> bytes(element_count(shape));
  if (const auto* scaled = std::get_if<ScaledCodes>(&encoding)) {
    quantize_scaled(*scaled, values.shape(), floats, choices.other_tie_rule, bytes.data());
  } else {
    const BlockLayout& layout = layout_of(std::get<BlockFormat>(encoding));
    parallel_for(values.size() / layout.values, kValuesPerTask / layout.values, [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        const BlockFields fields = quantize_block(layout.format, floats + block * layout.values, choices);
        pack_block(layout.format, fields, &bytes[block * layout.bytes]);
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

std::optional<std::pair<int64_t, std::string>> first_bad_field(BlockFormat format, std::span<const std::byte> blocks) {
  const BlockLayout& layout = layout_of(format);
  const BlockCoding coding = coding_of(format);
  for (int64_t block = 0; block < std::ssize(blocks) / layout.bytes; ++block) {
    const BlockFields fields = unpack_block(format, &blocks[block * layout.bytes]);
    // OCP's microscaling specification keeps the last exponent for NaN.
    bool reserved = coding.scale_kind == BlockCoding::Scale::PowerOfTwo && fields.scale == 255;
    // e4m3's NaN, which ggml's CPU code reads as a number and a tensor core does not.
    for (int group = 0; group < coding.groups() && format == BlockFormat::NVFP4; ++group)
      reserved |= (fields.multipliers[group] & 0x7f) == 0x7f;
    const std::array<std::pair<std::string_view, double>, 3> numbers = {
        {{"scale", reserved ? kNaN : coding.scale(fields.scale)},
         {"minimum", float_of_half(fields.minimum)},
         {"sum", float_of_half(fields.sum)}}};
    for (const auto& [field, value] : numbers) {
      if (!std::isfinite(value)) return {{block, field_text(field, value)}};
    }
  }
  return std::nullopt;
}

std::optional<std::string> first_bad_block(const Tensor& blocks) {
  const std::span<const std::byte> buffer = blocks.in_memory().bytes();
  if (const auto* scaled = std::get_if<ScaledCodes>(&blocks.encoded()->encoding)) {
    const ScaledLayout layout(*scaled, blocks.shape());
    for (int64_t tile = 0; tile < layout.scale_count; ++tile) {
      const float scale = layout.scale(buffer.data(), tile);
      if (!std::isfinite(scale)) return fmt::format("block {} has {}", tile, field_text("scale", scale));
    }
    return std::nullopt;
  }
  const auto bad = first_bad_field(std::get<BlockFormat>(blocks.encoded()->encoding), buffer);
  if (!bad) return std::nullopt;
  return fmt::format("{} has {}", block_name(blocks, bad->first), bad->second);
}

}  // namespace tpcheck
