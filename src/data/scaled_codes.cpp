#include "data/scaled_codes.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"

namespace tpcheck {
namespace {

using Code = ScaledCodes::Code;

constexpr int64_t kAlignment = 256;

float scale_for(const ScaledCodes& encoding, float largest) {
  if (encoding.code == Code::TwoInt8) return std::max(largest, 1e-30F) / 127;
  if (largest == 0) return 1;
  const float scale = largest / static_cast<float>(format_of(encoding.type()).highest);
  return encoding.code == Code::Int8 ? scale : std::max(scale, 0x1p-126F);
}

// The double after an f32 rounds as the f32 does, except at a tie.
double rounded_code(float quotient, Scalar type, bool ties_away) {
  const double nudged = ties_away ? quotient * (1 + 0x1p-40) : quotient;
  return round_to(nudged, type, Direction::Nearest, true);
}

}  // namespace

ScaledLayout::ScaledLayout(const ScaledCodes& encoding, const Shape& shape) : count(element_count(shape)) {
  const bool one_scale = encoding.rows == ScaledCodes::kWholeTensor;
  const auto tile_length = [&](int64_t declared, int64_t length) {
    return one_scale || declared == ScaledCodes::kWholeAxis ? length : std::min(declared, length);
  };
  rows = one_scale || shape.size() < 2 ? 1 : shape[shape.size() - 2];
  columns = one_scale || shape.empty() ? count : shape.back();
  tile_rows = tile_length(encoding.rows, rows);
  tile_columns = tile_length(encoding.columns, columns);
  tiles_down = count_parts(rows, tile_rows);
  tiles_across = count_parts(columns, tile_columns);
  scale_count = count / (rows * columns) * tiles_down * tiles_across;
  low_words_at = count_parts(count, kAlignment) * kAlignment;
  scales_at = encoding.code == Code::TwoInt8 ? 2 * low_words_at : low_words_at;
  bytes = scales_at + scale_count * static_cast<int64_t>(sizeof(float));
}

float ScaledLayout::scale(const std::byte* buffer, int64_t tile) const {
  float result = 0;
  std::memcpy(&result, buffer + scales_at + tile * sizeof result, sizeof result);
  return result;
}

void decode_scaled(const ScaledCodes& encoding, const Shape& shape, const std::byte* buffer, double* values) {
  const ScaledLayout layout(encoding, shape);
  const Scalar type = encoding.type();
  const auto word = [&](int64_t at) { return decode(static_cast<uint8_t>(buffer[at]), type); };
  for_each_tile(layout, [&](int64_t tile, const auto& each) {
    const float scale = layout.scale(buffer, tile);
    each([&](int64_t i) {
      values[i] = scale * (encoding.code == Code::TwoInt8 ? word(i) + word(layout.low_words_at + i) / 128 : word(i));
    });
  });
}

float put_scale(const ScaledCodes& encoding, const ScaledLayout& layout, int64_t tile, float largest,
                std::byte* buffer) {
  const float scale = scale_for(encoding, largest);
  std::memcpy(buffer + layout.scales_at + tile * sizeof scale, &scale, sizeof scale);
  return scale;
}

void put_code(const ScaledCodes& encoding, const ScaledLayout& layout, int64_t index, float value, float scale,
              bool ties_away, std::byte* buffer) {
  const Scalar type = encoding.type();
  const double high = scale == 0 ? 0 : rounded_code(value / scale, type, ties_away);
  buffer[index] = static_cast<std::byte>(encode(high, type));
  if (encoding.code != Code::TwoInt8) return;
  const float rest = std::fma(static_cast<float>(-high), scale, value);
  buffer[layout.low_words_at + index] =
      static_cast<std::byte>(encode(rounded_code(rest / (scale / 128), type, ties_away), type));
}

void quantize_scaled(const ScaledCodes& encoding, const Shape& shape, const float* values, bool ties_away,
                     std::byte* buffer) {
  const ScaledLayout layout(encoding, shape);
  for_each_tile(layout, [&](int64_t tile, const auto& each) {
    float largest = 0;
    each([&](int64_t i) { largest = std::max(largest, std::abs(values[i])); });
    const float scale = put_scale(encoding, layout, tile, largest, buffer);
    each([&](int64_t i) { put_code(encoding, layout, i, values[i], scale, ties_away, buffer); });
  });
}

}  // namespace tpcheck
