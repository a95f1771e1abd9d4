#pragma once

#include "program/case.h"
#include "reference/grid.h"

namespace tpcheck::reference {

// A node's ideal in the first step of a case as plain numbers, which take a third of the room of its enclosures.
struct NarrowValues {
  Grid<double> middles;
  std::vector<std::pair<int64_t, Enclosure>> others;  // By index: the cells that are not finite and narrow.
  double largest = 0;                                 // Of the magnitudes that the rest are certain to have.
};

// A narrow cell's width is at most `relative` times its size.
NarrowValues narrow_values(const Program& program, const Case& input, NodeId node, double relative);

}  // namespace tpcheck::reference
