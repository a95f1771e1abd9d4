#include "reference/window.h"

namespace tpcheck {
namespace {

// How many consecutive cells of a box of this shape are consecutive elements too.
int64_t run_length(const Shape& shape, const Shape& all) {
  int64_t length = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    length *= shape[axis];
    if (shape[axis] < all[axis]) break;
  }
  return length;
}

}  // namespace

int64_t Window::element(const Shape& all, int64_t cell) const {
  int64_t element = 0;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= all[axis]) {
    element += (first[axis] + cell % shape[axis]) * stride;
    cell /= shape[axis];
  }
  return element;
}

void Window::for_each_run(const Shape& all, int64_t begin, int64_t end,
                          const std::function<void(int64_t, int64_t, int64_t)>& body) const {
  const int64_t length = run_length(shape, all);
  while (begin < end) {
    const int64_t shift = element(all, begin) - begin;
    const int64_t stop = std::min(end, (begin / length + 1) * length);
    for (; begin < stop; begin += kLongestRun) body(begin, begin + shift, std::min(kLongestRun, stop - begin));
    begin = stop;
  }
}

Grid<Enclosure> Window::cut(const Grid<Enclosure>& grid) const {
  const Shape strides = broadcast_strides(grid.shape(), grid.shape());
  Shape stored = shape;
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    stored[axis] = std::min(shape[axis], grid.shape()[axis]);
    offset += first[axis] * strides[axis];
  }
  if (run_length(stored, grid.shape()) == element_count(stored)) return grid.viewed(extents_of(shape), stored, offset);
  return strided(grid, offset, strides, extents_of(shape), stored);
}

void Window::paste(const Grid<Enclosure>& part, Grid<Enclosure>& grid) const {
  const Grid<Enclosure> full = expanded(part, shape);
  for_each_run(grid.shape(), 0, full.size(),
               [&](int64_t cell, int64_t element, int64_t count) { std::copy_n(&full[cell], count, &grid[element]); });
}

}  // namespace tpcheck
