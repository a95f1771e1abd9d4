#pragma once

#include <span>

#include "data/encoded.h"

namespace tpcheck {

// Where the parts of a quantized activation lie in its buffer, and which values share a scale.
struct ScaledLayout {
  ScaledLayout(const ScaledCodes& encoding, const Shape& shape);

  // The scales are in row-major order of the leading axes and the tiles.
  int64_t scale_index(int64_t value_index) const {
    const int64_t row = value_index / columns;
    return (row / rows * tiles_down + row % rows / tile_rows) * tiles_across + value_index % columns / tile_columns;
  }

  int64_t count;
  int64_t rows;  // Of the last two axes; with one scale in all, the tensor is one row.
  int64_t columns;
  int64_t tile_rows;
  int64_t tile_columns;
  int64_t tiles_down;
  int64_t tiles_across;
  int64_t scale_count;
  int64_t low_words_at;  // In bytes.
  int64_t scales_at;
  int64_t bytes;
};

// Both take the whole buffer. Quantizing leaves its gaps as they are.
void decode_scaled(const ScaledCodes& encoding, const Shape& shape, const std::byte* buffer, double* values);
void quantize_scaled(const ScaledCodes& encoding, const Shape& shape, const float* values, bool ties_away,
                     std::byte* buffer);

}  // namespace tpcheck
