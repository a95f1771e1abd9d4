#pragma once

#include <boost/container/static_vector.hpp>
#include <span>

#include "program/capacity.h"
#include "program/declaration.h"

// The address patterns by which units load and store tiles.
namespace tpcheck::rdu {

// A repeat needs one more axis than its result has.
using Axes = boost::container::static_vector<int64_t, kMaxRank + 1>;

// Where the elements of a tensor lie among those of a buffer. Its last axis is the columns of its tiles, and all the
// others together are the rows.
struct Layout {
  Axes shape;
  Axes strides;
  int64_t start = 0;

  static Layout packed(std::span<const int64_t> shape);

  int rank() const { return static_cast<int>(shape.size()); }
  Area area() const;
  bool is_packed() const;
  int64_t column_stride() const { return shape.empty() ? 0 : strides.back(); }
  int64_t row_start(int64_t row) const {
    int64_t at = start;
    for (int axis = rank() - 2; axis > 0; row /= shape[axis--]) at += row % shape[axis] * strides[axis];
    return rank() < 2 ? at : at + row * strides[0];
  }

  // As in NumPy.
  Layout broadcast(std::span<const int64_t> to) const;
  Layout transposed(std::span<const int> axes) const;
  Layout with_last(int axis) const;
  Layout sliced(int axis, int64_t first, int64_t length, int64_t step = 1) const;
  // None where no strides give that shape.
  std::optional<Layout> reshaped(std::span<const int64_t> to) const;
  // The last two axes, at one index of the leading axes of `whole`. A shorter axis serves several of those in a row.
  Layout matrix(const Shape& whole, int64_t index) const;
};

// Some rows and columns of a layout.
struct Window {
  int64_t row = 0;
  int64_t column = 0;
  int rows = 0;
  int columns = 0;
};

// Of at most this height and width, cut at the area's edges.
inline Window window_in(const Area& area, int64_t row, int64_t column, int height, int width) {
  return {row, column, static_cast<int>(std::min<int64_t>(height, area.rows - row)),
          static_cast<int>(std::min<int64_t>(width, area.columns - column))};
}

}  // namespace tpcheck::rdu
