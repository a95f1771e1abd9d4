#pragma once

#include <limits>

#include "program/program.h"
#include "reference/grid.h"

namespace tpcheck {

// The sizes at which a program is evaluated.
struct Scope {
  SizeBox box;
  // No grid grows past this many cells: it keeps one fact for a whole axis instead. A case sets no limit.
  double cell_limit = kInfinity;

  Extents extents(const SymbolicShape& shape) const {
    Extents result;
    // Lengths are positive at every size, which a bound on their formula need not show.
    for (const Formula& length : shape) {
      const Extent extent = length.extent(box);
      result.push_back({std::max<int64_t>(extent.lo, 1), extent.hi});
    }
    return result;
  }

  bool admits(const Shape& shape) const {
    double cells = 1;
    for (const int64_t length : shape) cells *= static_cast<double>(length);
    return cells <= cell_limit;
  }
};

}  // namespace tpcheck
