#pragma once

#include <algorithm>
#include <span>

#include "core/parallel.h"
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

  float scale(const std::byte* buffer, int64_t tile) const;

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

// Calls `body(tile, each)` for every tile, where `each(f)` calls `f` with the index of each of its values.
template <class Body>
void for_each_tile(const ScaledLayout& layout, Body body) {
  constexpr int64_t kValuesPerTask = 1 << 13;
  const int64_t grain = 1 + kValuesPerTask / (layout.tile_rows * layout.tile_columns);
  parallel_for(layout.scale_count, grain, [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t band = tile / layout.tiles_across;
      const int64_t top = band % layout.tiles_down * layout.tile_rows;
      const int64_t left = tile % layout.tiles_across * layout.tile_columns;
      const int64_t corner = (band / layout.tiles_down * layout.rows + top) * layout.columns + left;
      const int64_t height = std::min(layout.tile_rows, layout.rows - top);
      const int64_t width = std::min(layout.tile_columns, layout.columns - left);
      body(tile, [&](const auto& visit) {
        for (int64_t row = 0; row < height; ++row) {
          for (int64_t column = 0; column < width; ++column) visit(corner + row * layout.columns + column);
        }
      });
    }
  });
}

// These take the whole buffer. Quantizing leaves its gaps as they are. Its two steps store a tile's scale, which they
// return, and the code of one value.
float put_scale(const ScaledCodes& encoding, const ScaledLayout& layout, int64_t tile, float largest,
                std::byte* buffer);
void put_code(const ScaledCodes& encoding, const ScaledLayout& layout, int64_t index, float value, float scale,
              bool ties_away, std::byte* buffer);
void decode_scaled(const ScaledCodes& encoding, const Shape& shape, const std::byte* buffer, double* values);
void quantize_scaled(const ScaledCodes& encoding, const Shape& shape, const float* values, bool ties_away,
                     std::byte* buffer);

}  // namespace tpcheck
