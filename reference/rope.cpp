#include "reference/rope.h"

namespace tpcheck::reference {
namespace {

// The frequencies run from 1 toward 1 / base.
Grid<Enclosure> frequencies_of(const op::Rope& rope, Extent length, bool each_apart) {
  if (!each_apart) {
    const Enclosure sizes = hull(point(1), point(1) / enclose<double>(rope.base));
    return Grid<Enclosure>::uniform({length}, hull(-sizes, sizes));
  }
  Grid<Enclosure> frequencies({length}, {length.hi});
  for (int64_t i = 0; i < length.hi; ++i) frequencies[i] = frequency<double>(rope, i, length.hi);
  return frequencies;
}

}  // namespace

Turns::Turns(const op::Rope& rope, const Grid<Enclosure>& x, const Grid<Enclosure>& positions, const Extents& extents,
             const Scope& scope) {
  const int axis = x.rank() - 1;
  const Extent length = extents[axis];
  const Shape full = with_length(x.shape(), axis, length.hi);
  const bool each_apart = x.shape()[axis] > 1 || (length.fixed() && scope.admits(full));
  const Shape result = broadcast(each_apart ? full : x.shape(), positions.shape());
  const bool grows_too_much = !scope.admits(result) && element_count(result) > x.size();
  frequencies = frequencies_of(rope, length, each_apart);
  angles = map_cells(extents, std::multiplies<>(), grows_too_much ? collapsed(positions) : positions, frequencies);
  const auto of_angles = [&](Library function) {
    const auto of_row = [&](const Row<double>& row) { return sine_or_cosine<double>(function, row); };
    return map_rows(extents, axis, angles.shape()[axis], of_row, angles);
  };
  cosines = of_angles(Library::Cos);
  sines = of_angles(Library::Sin);
}

// A pair keeps its 2-norm, which is the better bound where the angle is wide.
Grid<Enclosure> rope(const op::Rope& rope, const Grid<Enclosure>& x, const Grid<Enclosure>& positions,
                     const Extents& extents, const Scope& scope) {
  const Turns turns(rope, x, positions, extents, scope);
  const auto one = [](const Enclosure& own, const Enclosure& partner, const Enclosure& cosine, const Enclosure& sine) {
    const Enclosure y = rotated(own, partner, cosine, sine);
    if (sine.hi - sine.lo < 0x1p-20 || !is_finite(y)) return y;
    const double norm = sqrt(square(own) + square(partner)).hi;
    return restricted(y, -norm, norm);
  };
  return map_cells(extents, one, x, partners(rope, x), turns.cosines, turns.sines);
}

}  // namespace tpcheck::reference
