#pragma once

#include "checkers/witness/lanes.h"
#include "numeric/random.h"

namespace tpcheck {

// The types below f32 to which the program rounds.
std::vector<Scalar> narrow_roundings(const Program& program);

// `values` with one lane in place of all: the one that the result's element `at` reads.
Tensor cloned(const Tensor& values, const LaneAxes& axes, const Shape& at);

// `values` with a random change in each lane, within `range`: of one element, of those equal to it, or of many. Some
// changes go beside a tie of one of the `roundings`.
Tensor mutated(const Tensor& values, const LaneAxes& axes, Range range, std::span<const Scalar> roundings,
               Random& random);

}  // namespace tpcheck
