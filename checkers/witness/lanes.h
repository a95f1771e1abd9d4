#pragma once

#include <map>
#include <vector>

#include "program/program.h"

namespace tpcheck {

// For each axis of a tensor: the axis of a result whose every index reads only the same index of this one, or -1.
// Slices along such axes are independent tries, which one run makes together.
using LaneAxes = std::vector<int>;

// For each tensor that varies and that `root` depends on, at any step; by index into `Program::tensors`.
std::map<int, LaneAxes> lane_axes(const Program& program, NodeId root, const Sizes& sizes);

}  // namespace tpcheck
