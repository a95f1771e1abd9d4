#pragma once

#include "kernels/rdu/machine/stage.h"

namespace tpcheck::rdu {

// As many rows of a tensor as a tile has. One unit passes over them a tile at a time, as often as it needs.
template <class T>
class Band {
 public:
  Band(Unit& unit, const View& view) : view_(view), area_(view.layout.area()), tile_(unit.tile<T>()) {}

  void select(int64_t job) { first_ = window_in(area_, job * tile_.pitch, 0, tile_.pitch, tile_.pitch); }
  int rows() const { return first_.rows; }
  int64_t length() const { return area_.columns; }
  // Of some results for each row.
  Window results(int64_t column, int columns) const { return {first_.row, column, first_.rows, columns}; }

  // Calls `visit(tile, window)` from left to right. It may change the tile.
  template <class Visit>
  void sweep(const Visit& visit) {
    for (int64_t column = 0; column < area_.columns; column += tile_.pitch) {
      const Window window = window_in(area_, first_.row, column, tile_.pitch, tile_.pitch);
      load(view_, window, tile_);
      visit(tile_, window);
    }
  }

 private:
  View view_;
  Area area_;
  Tile<T> tile_;
  Window first_;
};

// One job for each band of a view's rows.
inline void for_each_band(Stage& stage, const View& view, const Stage::Kernel<int64_t>& kernel) {
  const Area area = view.layout.area();
  stage.spread(area.in_tiles(stage.side()).rows, 8 * std::min<int64_t>(area.rows, stage.side()) * area.columns, kernel);
}

}  // namespace tpcheck::rdu
