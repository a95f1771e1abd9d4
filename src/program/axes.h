#pragma once

#include <vector>

#include "program/program.h"

// The axes along which a program treats each index alike, and apart from the others.
namespace tpcheck {

// For each axis of a tensor: the axis of a result whose every index reads only the same index of this one, or -1.
using LaneAxes = std::vector<int>;

// Of one operand of a node, whose shapes are `from` and `to`.
LaneAxes axes_into(const Node& node, int operand, const Shape& from, const Shape& to);

// For each node, whether its values at the sizes `far` are those at `near` repeated along each axis, where every tensor
// that is not computed repeats so too. An integer whose range grows is taken to have moved by whole periods of that
// range.
std::vector<bool> repeating_nodes(const Program& program, const Sizes& near, const Sizes& far);

// The flat index in `near` that a flat index in `far` repeats.
int64_t folded(int64_t index, const Shape& far, const Shape& near);

}  // namespace tpcheck
