#pragma once

#include "reference/elementwise.h"
#include "reference/scope.h"

// Rotary embedding, element by element: y = x cos(a) + partner sin(a). The angle a is the position times a frequency,
// which is negative for the first element of a pair.
namespace tpcheck::reference {

// The pair that holds element `index` of a row of `length`, and its other element.
struct RopePair {
  RopePair(const op::Rope& rope, int64_t index, int64_t length)
      : number(rope.interleaved ? index / 2 : index % (length / 2)),
        partner(rope.interleaved ? index ^ 1 : (index + length / 2) % length) {}

  int64_t number;
  int64_t partner;
};

template <class Real>
Interval<Real> frequency(const op::Rope& rope, int64_t index, int64_t length) {
  const RopePair pair(rope, index, length);
  const Interval<Real> size =
      power(enclose<Real>(rope.base), enclose_integer<Real>(-2 * pair.number) / enclose_integer<Real>(length));
  return index < pair.partner ? -size : size;
}

template <class Real>
Interval<Real> rotated(const Interval<Real>& x, const Interval<Real>& partner, const Interval<Real>& cosine,
                       const Interval<Real>& sine) {
  return x * cosine + partner * sine;
}

// For each element of x, the fact of its partner.
template <class T>
Grid<T> partners(const op::Rope& rope, const Grid<T>& x) {
  const int64_t length = x.shape().back();
  if (length == 1) return x;
  const auto swapped = [&](const std::vector<T>& row) {
    std::vector<T> others(length);
    for (int64_t i = 0; i < length; ++i) others[i] = row[RopePair(rope, i, length).partner];
    return others;
  };
  return map_rows(x.extents(), x.rank() - 1, length, swapped, x);
}

// How far each element turns. The grids broadcast to the result.
struct Turns {
  Turns(const op::Rope& rope, const Grid<Enclosure>& x, const Grid<Enclosure>& positions, const Extents& extents,
        const Scope& scope);

  Grid<Enclosure> frequencies;  // Along the last axis alone.
  Grid<Enclosure> angles;
  Grid<Enclosure> cosines;
  Grid<Enclosure> sines;
};

Grid<Enclosure> rope(const op::Rope& rope, const Grid<Enclosure>& x, const Grid<Enclosure>& positions,
                     const Extents& extents, const Scope& scope);

}  // namespace tpcheck::reference
