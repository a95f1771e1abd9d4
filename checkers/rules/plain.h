#pragma once

#include "checkers/rules/families.h"

// What `permitted` allows in a case, found in vectors and without the errors. The two agree but for a small share of
// the tolerance. Each gives nothing for a step that it does not cover.
namespace tpcheck::rules {

std::optional<Grid<Enclosure>> plainly_allowed(const op::Convert& operation, const Step& step);
std::optional<Grid<Enclosure>> plainly_allowed(const op::Elementwise& operation, const Step& step);
std::optional<Grid<Enclosure>> plainly_allowed(const op::Matmul& operation, const Step& step);
std::optional<Grid<Enclosure>> plainly_allowed(const op::Normalize& operation, const Step& step);

// `in_lanes(begin, cells, results)` maps the cells from `begin` on, and `one(index)` those that it leaves over.
template <class InLanes, class One>
Grid<Enclosure> map_plainly(const Grid<Enclosure>& grid, const InLanes& in_lanes, const One& one) {
  Grid<Enclosure> result(grid.extents(), grid.shape());
  parallel_for(grid.size(), kTaskCells, [&](int64_t begin, int64_t end) {
    for (const int64_t i : in_lanes(begin, grid.cells().subspan(begin, end - begin), &result[begin]))
      result[begin + i] = one(begin + i);
  });
  return result;
}

}  // namespace tpcheck::rules
