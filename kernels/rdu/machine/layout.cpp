#include "kernels/rdu/machine/layout.h"

#include <algorithm>

namespace tpcheck::rdu {

Layout Layout::packed(std::span<const int64_t> shape) {
  Layout layout = {Axes(shape.begin(), shape.end()), Axes(shape.size(), 1)};
  for (int axis = layout.rank() - 2; axis >= 0; --axis)
    layout.strides[axis] = layout.strides[axis + 1] * shape[axis + 1];
  return layout;
}

Area Layout::area() const {
  Area area = {1, shape.empty() ? 1 : shape.back()};
  for (int axis = 0; axis + 1 < rank(); ++axis) area.rows *= shape[axis];
  return area;
}

bool Layout::is_packed() const {
  int64_t expected = 1;
  for (int axis = rank() - 1; axis >= 0; expected *= shape[axis--]) {
    if (shape[axis] > 1 && strides[axis] != expected) return false;
  }
  return true;
}

Layout Layout::broadcast(std::span<const int64_t> to) const {
  Layout layout = {Axes(to.begin(), to.end()), Axes(to.size(), 0), start};
  for (int axis = 0; axis < rank(); ++axis)
    layout.strides[layout.rank() - rank() + axis] = shape[axis] == 1 ? 0 : strides[axis];
  return layout;
}

Layout Layout::transposed(std::span<const int> axes) const {
  Layout layout = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    layout.shape[axis] = shape[axes[axis]];
    layout.strides[axis] = strides[axes[axis]];
  }
  return layout;
}

Layout Layout::with_last(int axis) const {
  Layout layout = *this;
  for (Axes* axes : {&layout.shape, &layout.strides})
    std::rotate(axes->begin() + axis, axes->begin() + axis + 1, axes->end());
  return layout;
}

Layout Layout::sliced(int axis, int64_t first, int64_t length, int64_t step) const {
  Layout layout = *this;
  layout.start += first * strides[axis];
  layout.shape[axis] = length;
  layout.strides[axis] *= length > 1 ? step : 1;
  return layout;
}

std::optional<Layout> Layout::reshaped(std::span<const int64_t> to) const {
  Layout layout = packed(to);
  layout.start = start;
  if (is_packed()) return layout;
  int from = 0;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (to[axis] == 1) continue;
    while (shape[from] == 1) ++from;
    if (shape[from] != to[axis]) return std::nullopt;
    layout.strides[axis] = strides[from++];
  }
  return layout;
}

Layout Layout::matrix(const Shape& whole, int64_t index) const {
  Layout layout = {Axes(shape.end() - 2, shape.end()), Axes(strides.end() - 2, strides.end()), start};
  for (int own = rank() - 3, axis = static_cast<int>(whole.size()) - 3; own >= 0; --own, index /= whole[axis--])
    layout.start += index % whole[axis] / (whole[axis] / shape[own]) * strides[own];
  return layout;
}

}  // namespace tpcheck::rdu
