#pragma once

#include <map>
#include <vector>

#include "program/axes.h"

namespace tpcheck {

// For each tensor that a case chooses and that `root` depends on, at any step; by index into `Program::tensors`. Slices
// along its lane axes are independent tries, which one run makes together.
std::map<int, LaneAxes> lane_axes(const Program& program, NodeId root, const Sizes& sizes);

}  // namespace tpcheck
