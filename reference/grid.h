#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/parallel.h"
#include "data/tensor.h"
#include "numeric/row_facts.h"
#include "program/formula.h"
#include "reference/cell_store.h"

namespace tpcheck {

using Extents = std::vector<Extent>;

// A fact, such as an enclosure, about each element of a tensor. Along an axis that is stored with length 1, one fact
// holds for all the elements, which may differ from each other. That is the only form for an axis whose length varies.
// The grids of a case are stored in full. Copies share their cells.
template <class T>
class Grid {
 public:
  Grid() = default;
  // The cells start uninitialized.
  Grid(Extents extents, Shape shape)
      : extents_(std::move(extents)),
        shape_(std::move(shape)),
        size_(element_count(shape_)),
        cells_(new_cells<T>(size_)) {}

  static Grid uniform(Extents extents, const T& fact) {
    Shape ones(extents.size(), 1);
    Grid grid(std::move(extents), std::move(ones));
    grid[0] = fact;
    return grid;
  }

  const Extents& extents() const { return extents_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return size_; }

  // How many elements along `axis` each cell stands for.
  Extent copies(int axis) const { return shape_[axis] == 1 ? extents_[axis] : Extent{1, 1}; }

  T& operator[](int64_t index) { return cells_[index]; }
  const T& operator[](int64_t index) const { return cells_[index]; }
  std::span<const T> cells() const { return {cells_.get(), static_cast<size_t>(size_)}; }

  // The same cells under another shape of the same size.
  Grid viewed(const Extents& extents, const Shape& shape) const {
    Grid view = *this;
    view.extents_ = extents;
    view.shape_ = shape;
    return view;
  }

  // Consecutive cells from `first` on, under that shape.
  Grid viewed(const Extents& extents, const Shape& shape, int64_t first) const {
    Grid view = viewed(extents, shape);
    view.size_ = element_count(shape);
    view.cells_ = {cells_, cells_.get() + first};
    return view;
  }

 private:
  Extents extents_;
  Shape shape_;
  int64_t size_ = 0;
  std::shared_ptr<T[]> cells_;
};

// Cells in one piece of work: its buffers stay in the first-level cache.
inline constexpr int64_t kChunk = 256;
// Cells in one thread's task.
inline constexpr int64_t kTaskCells = 32 * kChunk;

Extents extents_of(const Shape& shape);
Shape broadcast(const Shape& a, const Shape& b);
// The steps through cells of shape `from` for each axis of `to`: zero where it broadcasts.
Shape broadcast_strides(const Shape& from, const Shape& to);
// For each element of `to`, the one of `from` that is broadcast to it.
std::vector<int64_t> broadcast_sources(const Shape& from, const Shape& to);

// Where an element of a view with this shape and these strides lies.
inline int64_t strided_offset(const Shape& shape, const Shape& strides, int64_t index) {
  int64_t offset = 0;
  for (int64_t axis = std::ssize(shape) - 1; index > 0; index /= shape[axis--])
    offset += index % shape[axis] * strides[axis];
  return offset;
}

// Copies elements [begin, begin + count) of the view of `source` with this shape and these strides.
template <class T>
void copy_strided(const T* source, const Shape& shape, const Shape& strides, int64_t begin, int64_t count, T* out) {
  if (shape.empty()) return void(*out = *source);
  while (count > 0) {
    const T* run = source + strided_offset(shape, strides, begin);
    const int64_t length = std::min(count, shape.back() - begin % shape.back());
    const int64_t step = strides.back();
    if (step == 1) std::copy_n(run, length, out);
    for (int64_t i = 0; step != 1 && i < length; ++i) out[i] = run[i * step];
    begin += length;
    out += length;
    count -= length;
  }
}

// Cells [begin, begin + count) of `grid` broadcast to `shape`. They may lie in `buffer`, which serves no other grid.
template <class T>
std::span<const T> read_chunk(const Grid<T>& grid, const Shape& shape, int64_t begin, int64_t count,
                              std::vector<T>& buffer) {
  if (grid.size() == element_count(shape)) return grid.cells().subspan(begin, count);
  if (grid.size() == 1) {
    if (std::ssize(buffer) < count) buffer.assign(count, grid[0]);
    return std::span(buffer).first(count);
  }
  const bool repeats_row = grid.size() == shape.back() && grid.shape().back() == shape.back();
  if (repeats_row && begin % grid.size() + count <= grid.size())
    return grid.cells().subspan(begin % grid.size(), count);
  buffer.resize(count);
  copy_strided(&grid[0], shape, broadcast_strides(grid.shape(), shape), begin, count, buffer.data());
  return buffer;
}

// A view of `grid`, copied out.
template <class T>
Grid<T> strided(const Grid<T>& grid, int64_t offset, const Shape& strides, Extents extents, const Shape& shape) {
  Grid<T> result(std::move(extents), shape);
  // A transposed view is read in short runs, each of which fills several rows.
  constexpr int64_t kRun = 8;
  const bool transposes =
      shape.size() > 1 && strides.rbegin()[1] == 1 && strides.back() > 1 && shape.rbegin()[1] >= kRun;
  if (!transposes) {
    parallel_for(result.size(), kTaskCells, [&](int64_t begin, int64_t end) {
      copy_strided(&grid[offset], shape, strides, begin, end - begin, &result[begin]);
    });
    return result;
  }
  const int64_t width = shape.back();
  const int64_t height = shape.rbegin()[1];
  const int64_t step = strides.back();
  parallel_for(result.size() / width, (kTaskCells / width / kRun + 1) * kRun, [&](int64_t row, int64_t end) {
    for (int64_t rows = 0; row < end; row += rows) {
      rows = std::min({kRun, end - row, height - row % height});
      const T* from = &grid[offset + strided_offset(shape, strides, row * width)];
      T* to = &result[row * width];
      for (int64_t j = 0; j < width; ++j) {
        for (int64_t i = 0; i < rows; ++i) to[i * width + j] = from[j * step + i];
      }
    }
  });
  return result;
}

// `grid` stored in `shape`, of the same rank, to which it broadcasts.
template <class T>
Grid<T> expanded(const Grid<T>& grid, const Shape& shape) {
  if (grid.shape() == shape) return grid;
  return strided(grid, 0, broadcast_strides(grid.shape(), shape), grid.extents(), shape);
}

// `function` of the cells of the grids, which broadcast together.
template <class Function, class... Ts>
auto map_cells(const Extents& extents, const Function& function, const Grid<Ts>&... grids) {
  Shape shape(extents.size(), 1);
  ((shape = broadcast(shape, grids.shape())), ...);
  Grid<std::invoke_result_t<Function, const Ts&...>> result(extents, shape);
  parallel_for(result.size(), kTaskCells, [&](int64_t first, int64_t last) {
    const auto run = [&](std::vector<Ts>... buffers) {
      for (int64_t begin = first; begin < last; begin += kChunk) {
        const int64_t count = std::min(kChunk, last - begin);
        [&](std::span<const Ts>... chunks) {
          for (int64_t i = 0; i < count; ++i) result[begin + i] = function(chunks[i]...);
        }(read_chunk(grids, shape, begin, count, buffers)...);
      }
    };
    run(std::vector<Ts>()...);
  });
  return result;
}

// The rows of a shape along one axis, numbered in row-major order of the other axes.
class Rows {
 public:
  Rows(const Shape& shape, int axis)
      : axis_(axis),
        length_(shape[axis]),
        count_(element_count(shape) / length_),
        stride_(element_count({shape.begin() + axis + 1, shape.end()})) {}

  int64_t stride() const { return stride_; }
  // The first cell of a row, in a grid whose rows have `length` cells.
  int64_t start(int64_t row, int64_t length) const { return row / stride_ * stride_ * length + row % stride_; }

  template <class T>
  std::vector<T> read(const Grid<T>& grid, int64_t row) const {
    const int64_t length = grid.shape()[axis_];
    const int64_t first = start(row, length);
    if (stride_ == 1) return {&grid[first], &grid[first] + length};
    std::vector<T> cells(length);
    for (size_t i = 0; i < cells.size(); ++i) cells[i] = grid[first + i * stride_];
    return cells;
  }

  template <class T>
  void write(Grid<T>& grid, int64_t row, const std::vector<T>& cells) const {
    const int64_t first = start(row, std::ssize(cells));
    for (size_t i = 0; i < cells.size(); ++i) grid[first + i * stride_] = cells[i];
  }

  template <class Body>
  void for_each(const Body& body) const {
    parallel_for(count_, kTaskCells / length_, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) body(row);
    });
  }

 private:
  int axis_;
  int64_t length_;
  int64_t count_;
  int64_t stride_;
};

inline Shape with_length(Shape shape, int axis, int64_t length) {
  shape[axis] = length;
  return shape;
}

// `function` of the rows along `axis` of grids of one shape. It returns `length` cells.
template <class Function, class T, class... Ts>
auto map_rows(const Extents& extents, int axis, int64_t length, const Function& function, const Grid<T>& grid,
              const Grid<Ts>&... others) {
  using Cell = typename std::invoke_result_t<Function, std::vector<T>, std::vector<Ts>...>::value_type;
  Grid<Cell> result(extents, with_length(grid.shape(), axis, length));
  const Rows rows(grid.shape(), axis);
  rows.for_each(
      [&](int64_t row) { rows.write(result, row, function(rows.read(grid, row), rows.read(others, row)...)); });
  return result;
}

// The one fact that covers all of `cells`.
template <class T>
T hull_of(std::span<const T> cells) {
  if constexpr (std::is_same_v<T, Enclosure>) {
    if (cells.size() >= kShortestVectorRow) return hull_of_row(cells);
  }
  T all = cells[0];
  for (const T& cell : cells) all = hull(all, cell);
  return all;
}

// `grid` with one fact for each row along `axis`.
template <class T>
Grid<T> collapsed(const Grid<T>& grid, int axis) {
  if (grid.shape()[axis] == 1) return grid;
  return map_rows(
      grid.extents(), axis, 1, [](const std::vector<T>& row) { return std::vector{hull_of<T>(row)}; }, grid);
}

template <class T>
Grid<T> collapsed(const Grid<T>& grid) {
  return Grid<T>::uniform(grid.extents(), hull_of(grid.cells()));
}

}  // namespace tpcheck
