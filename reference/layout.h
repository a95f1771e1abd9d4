#pragma once

#include <concepts>
#include <optional>

#include "numeric/interval.h"
#include "reference/scope.h"

// Operations that only move elements. They move any kind of fact that has a `hull`: enclosures, errors, positions.
namespace tpcheck::reference {

template <class Operation>
concept Rearrangement = std::same_as<Operation, op::Transpose> || std::same_as<Operation, op::Reshape> ||
    std::same_as<Operation, op::Slice> || std::same_as<Operation, op::Concat> || std::same_as<Operation, op::Repeat>;

template <class T>
Grid<T> rearrange(const op::Transpose& transpose, const std::vector<Grid<T>>& operands, const Extents& extents,
                  const Scope&) {
  const Grid<T>& x = operands[0];
  const Shape own_strides = broadcast_strides(x.shape(), x.shape());
  Shape shape;
  Shape strides;
  for (const int axis : transpose.axes) {
    shape.push_back(x.shape()[axis]);
    strides.push_back(own_strides[axis]);
  }
  return strided(x, 0, strides, extents, shape);
}

// Leading and trailing axes of equal fixed length stay as they are stored. The axes between are stored in full, or
// as one cell.
template <class T>
Grid<T> rearrange(const op::Reshape&, const std::vector<Grid<T>>& operands, const Extents& extents,
                  const Scope& scope) {
  Grid<T> x = operands[0];
  const Extents from = x.extents();
  Shape shape(extents.size(), 1);
  int first = 0;
  int last = x.rank() - 1;
  int new_first = 0;
  int new_last = static_cast<int>(extents.size()) - 1;
  for (const bool leading : {true, false}) {
    while (first <= last && new_first <= new_last) {
      const int axis = leading ? first : last;
      const int new_axis = leading ? new_first : new_last;
      const bool kept = from[axis].fixed() && from[axis] == extents[new_axis];
      const bool passes = kept || from[axis].hi == 1;
      const bool new_passes = kept || extents[new_axis].hi == 1;
      if (!passes && !new_passes) break;
      if (kept) shape[new_axis] = x.shape()[axis];
      if (passes) leading ? ++first : --last;
      if (new_passes) leading ? ++new_first : --new_last;
    }
  }

  Shape full = x.shape();
  Shape new_full = shape;
  bool fixed = true;
  bool detailed = false;
  for (int axis = first; axis <= last; ++axis) {
    fixed = fixed && from[axis].fixed();
    detailed = detailed || full[axis] > 1;
    full[axis] = from[axis].hi;
  }
  for (int axis = new_first; axis <= new_last; ++axis) {
    fixed = fixed && extents[axis].fixed();
    new_full[axis] = extents[axis].hi;
  }
  if (fixed && detailed && (full == x.shape() || scope.admits(full)))
    return expanded(x, full).viewed(extents, new_full);
  for (int axis = first; axis <= last; ++axis) x = collapsed(x, axis);
  return x.viewed(extents, shape);
}

template <class T>
Grid<T> rearrange(const op::Slice& slice, const std::vector<Grid<T>>& operands, const Extents& extents,
                  const Scope& scope) {
  const Grid<T>& x = operands[0];
  const Extent start = slice.start.extent(scope.box);
  if (x.shape()[slice.axis] == 1 || !start.fixed() || !extents[slice.axis].fixed()) {
    return collapsed(x, slice.axis).viewed(extents, with_length(x.shape(), slice.axis, 1));
  }
  Shape strides = broadcast_strides(x.shape(), x.shape());
  const int64_t offset = start.lo * strides[slice.axis];
  strides[slice.axis] = extents[slice.axis].lo > 1 ? strides[slice.axis] * slice.step : 0;
  return strided(x, offset, strides, extents, with_length(x.shape(), slice.axis, extents[slice.axis].lo));
}

template <class T>
Grid<T> rearrange(const op::Concat& concat, const std::vector<Grid<T>>& operands, const Extents& extents,
                  const Scope& scope) {
  const int axis = concat.axis;
  Shape shape;
  bool fixed = extents[axis].fixed();
  for (const Grid<T>& part : operands) {
    shape = broadcast(shape, part.shape());
    fixed = fixed && part.extents()[axis].fixed();
  }
  shape[axis] = extents[axis].hi;
  if (!fixed || !scope.admits(shape)) {
    T all = operands[0][0];
    for (const Grid<T>& part : operands) all = hull(all, hull_of(part.cells()));
    return Grid<T>::uniform(extents, all);
  }
  Grid<T> result(extents, shape);
  const int64_t inner = Rows(shape, axis).stride();
  int64_t offset = 0;
  for (const Grid<T>& operand : operands) {
    const Grid<T> part = expanded(operand, with_length(shape, axis, operand.extents()[axis].hi));
    const int64_t run = part.shape()[axis] * inner;
    for (int64_t outer = 0; outer * run < part.size(); ++outer) {
      std::copy_n(&part[outer * run], run, &result[outer * shape[axis] * inner + offset]);
    }
    offset += run;
  }
  return result;
}

template <class T>
Grid<T> rearrange(const op::Repeat& repeat, const std::vector<Grid<T>>& operands, const Extents& extents,
                  const Scope& scope) {
  const Grid<T>& x = operands[0];
  const int axis = repeat.axis;
  const Shape shape = with_length(x.shape(), axis, extents[axis].hi);
  if (x.copies(axis).hi > 1 || !extents[axis].fixed() || !scope.admits(shape)) {
    return collapsed(x, axis).viewed(extents, with_length(shape, axis, 1));
  }
  // A new axis after `axis`, with stride 0.
  Shape split = x.shape();
  Shape strides = broadcast_strides(split, split);
  split.insert(split.begin() + axis + 1, shape[axis] / x.shape()[axis]);
  strides.insert(strides.begin() + axis + 1, 0);
  return strided(x, 0, strides, {}, split).viewed(extents, shape);
}

// The positions along an axis that an index may name.
struct Positions {
  std::vector<Extent> runs;
  bool may_miss = false;  // The index may be outside the axis.
};

inline Positions positions_of(const Enclosure& index, Extent length) {
  const double lo = to_integer(index.lo, Direction::Down);
  const double hi = to_integer(index.hi, Direction::Up);
  const auto shortest = static_cast<double>(length.lo);
  const auto longest = static_cast<double>(length.hi);
  Positions positions = {.may_miss = index.specials != kNoSpecial || lo < -shortest || hi >= shortest};
  for (const double shift : {0.0, longest}) {
    const double from = std::max(lo + shift, 0.0);
    const double to = std::min(hi + shift, longest - 1);
    if (from <= to) positions.runs.push_back({static_cast<int64_t>(from), static_cast<int64_t>(to)});
  }
  return positions;
}

// An index that may miss the axis adds the fact `missed`.
template <class T>
Grid<T> gather(const op::Gather& gather, const Grid<T>& table, Grid<Enclosure> index, const T& missed,
               const Extents& extents, const Scope& scope) {
  const int axis = gather.axis;
  const auto result_shape = [&] {
    Shape shape = table.shape();
    shape.insert(shape.erase(shape.begin() + axis), index.shape().begin(), index.shape().end());
    return shape;
  };
  if (!scope.admits(result_shape())) index = collapsed(index);
  Grid<T> result(extents, result_shape());
  const int64_t length = table.shape()[axis];
  const int64_t inner = Rows(table.shape(), axis).stride();
  parallel_for(result.size() / inner, kTaskCells / inner, [&](int64_t begin, int64_t end) {
    for (int64_t slot = begin; slot < end; ++slot) {
      const Positions positions = positions_of(index[slot % index.size()], table.extents()[axis]);
      T* out = &result[slot * inner];
      bool filled = positions.may_miss;
      if (filled) std::fill_n(out, inner, missed);
      for (const Extent run : positions.runs) {
        for (int64_t at = std::min(run.lo, length - 1); at <= std::min(run.hi, length - 1); ++at, filled = true) {
          const T* source = &table[(slot / index.size() * length + at) * inner];
          for (int64_t i = 0; i < inner; ++i) out[i] = filled ? hull(out[i], source[i]) : source[i];
        }
      }
    }
  });
  return result;
}

}  // namespace tpcheck::reference
