#pragma once

#include <functional>

#include "numeric/enclosure.h"
#include "reference/grid.h"

namespace tpcheck {

inline constexpr int64_t kLongestRun = 4 * kChunk;

// A box of a tensor's elements. Its cells are numbered in their own row-major order.
struct Window {
  Shape first;
  Shape shape;

  static Window whole(const Shape& shape) { return {Shape(shape.size(), 0), shape}; }

  // The element of a tensor of shape `all` that a cell is.
  int64_t element(const Shape& all, int64_t cell) const;

  // Calls `body(cell, element, count)` for runs of up to kLongestRun consecutive elements, which cover cells [begin,
  // end).
  void for_each_run(const Shape& all, int64_t begin, int64_t end,
                    const std::function<void(int64_t, int64_t, int64_t)>& body) const;

  // Its part of a grid, and the reverse for a grid that is stored in full.
  Grid<Enclosure> cut(const Grid<Enclosure>& grid) const;
  void paste(const Grid<Enclosure>& part, Grid<Enclosure>& grid) const;
};

}  // namespace tpcheck
