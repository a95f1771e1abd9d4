// Roundings to a scalar type, and to codes and scales.
#include "data/block_quantizers.h"
#include "data/scaled_codes.h"
#include "kernels/rdu/machine/vector_unit.h"
#include "kernels/rdu/tiles/kernels.h"
#include "numeric/block_packing.h"

namespace tpcheck::rdu {
namespace {

template <class From, class To, class Round>
void convert(Stage& stage, const Rounding& rounding, const Round& round) {
  const Sink result = stage.result();
  stage.for_each_tile(result.layout.area(), [&](Unit& unit) {
    return [&, from = unit.tile<From>(), to = unit.tile<To>(),
            rounder = Rounder(rounding, unit)](const Window& window) mutable {
      load(stage.operands[0], window, from);
      from.each([&](int row, int column) { to[row][column] = round(rounder, from[row][column]); });
      store(to, window, result);
    };
  });
}

// A unit takes whole blocks of a band of rows.
void quantize(Stage& stage, BlockFormat format) {
  const View& x = stage.operands[0];
  const Area area = x.layout.area();
  const BlockLayout& layout = layout_of(format);
  const int width = std::max(stage.side(), layout.values);
  std::byte* blocks = stage.encoded_result(format);
  stage.for_each_window(area, stage.side(), width, 4, [&](Unit& unit) {
    return [&, tiles = unit.tile<float>(stage.side(), width)](const Window& window) mutable {
      load(x, window, tiles);
      for (int row = 0; row < window.rows; ++row) {
        for (int column = 0; column < window.columns; column += layout.values) {
          const int64_t block = ((window.row + row) * area.columns + window.column + column) / layout.values;
          pack_block(format, quantize_block(format, tiles[row] + column), blocks + block * layout.bytes);
        }
      }
    };
  });
}

// A unit takes the values that share one scale, and passes over them twice.
void quantize(Stage& stage, const ScaledCodes& codes) {
  const View& x = stage.operands[0];
  const Area area = x.layout.area();
  const ScaledLayout layout(codes, stage.shape);
  const auto region_of = [&](int64_t scale) -> std::pair<Area, Area> {
    if (codes.rows == ScaledCodes::kWholeTensor) return {{0, 0}, area};
    const int64_t band = scale / layout.tiles_across;
    const int64_t matrix = band / layout.tiles_down * layout.rows;
    const Area first = {matrix + band % layout.tiles_down * layout.tile_rows,
                        scale % layout.tiles_across * layout.tile_columns};
    return {first,
            {std::min(first.rows + layout.tile_rows, matrix + layout.rows),
             std::min(first.columns + layout.tile_columns, area.columns)}};
  };
  std::byte* buffer = stage.encoded_result(codes);
  stage.spread(layout.scale_count, 8 * layout.tile_rows * layout.tile_columns, [&](Unit& unit) {
    return [&, tile = unit.tile<float>()](int64_t job) mutable {
      const std::pair<Area, Area> region = region_of(job);
      const auto sweep = [&](const auto& visit) {
        for (int64_t top = region.first.rows; top < region.second.rows; top += stage.side()) {
          for (int64_t left = region.first.columns; left < region.second.columns; left += stage.side()) {
            load(x, window_in(region.second, top, left, stage.side(), stage.side()), tile);
            tile.each(
                [&](int row, int column) { visit((top + row) * area.columns + left + column, tile[row][column]); });
          }
        }
      };
      float largest = 0;
      sweep([&](int64_t, float value) { largest = std::max(largest, std::abs(value)); });
      const float scale = put_scale(codes, layout, job, largest, buffer);
      sweep([&](int64_t index, float value) { put_code(codes, layout, index, value, scale, false, buffer); });
    };
  });
}

}  // namespace

void run(Stage& stage, const op::Convert& operation) {
  const Rounding& rounding = operation.rounding;
  if (is_float(stage.operands[0].type))
    return convert<double, double>(stage, rounding, [](Rounder& rounder, double x) { return rounder.real(x); });
  if (is_float(rounding.type))
    return convert<int64_t, double>(stage, rounding, [](Rounder& rounder, int64_t x) { return rounder.real_from(x); });
  convert<int64_t, int64_t>(stage, rounding, [](Rounder& rounder, int64_t x) { return rounder.whole(x); });
}

void run(Stage& stage, const op::Quantize& operation) {
  std::visit([&](const auto& encoding) { quantize(stage, encoding); }, operation.encoding);
}

}  // namespace tpcheck::rdu
