#pragma once

#include <utility>
#include <vector>

#include "checkers/solver/filling.h"
#include "program/program.h"

// Parts of tensors at fixed sizes, and the parts of their operands that they come from.
namespace tpcheck::solver {

// For each axis.
using Part = std::vector<Runs>;

inline Runs only(int64_t position) { return {{position, position}}; }
int64_t count_of(const Runs& runs);
double count_of(const Part& part);
// For a position after all those in `runs`.
void append(Runs& runs, int64_t position);

Part with_axis(Part part, int axis, Runs runs);
// The part of a tensor of this shape that broadcasts to `part`.
Part broadcast_from(const Shape& shape, const Part& part);

// For a change of layout, a Gather or a TopK: the operand that a part comes from, and a part of it. That is exact for
// one element of a change of layout, and otherwise only a good guess.
std::pair<NodeId, Part> source_of(const Program& program, const Node& node, const Part& part, const Sizes& sizes);

}  // namespace tpcheck::solver
