#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "program/case.h"

namespace tpcheck {

// A part of all the sizes and inputs that a proof must cover.
struct Region {
  std::vector<Extent> dims;     // Indices into each dim's sizes.
  std::map<int, Range> inputs;  // For the tensors whose range may be split, by index into `Program::tensors`.

  SizeBox box(const Program& program) const;
  Sizes largest_sizes(const Program& program) const;
};

// The same inputs, at the largest sizes alone.
Region at_largest_sizes(Region region);

// Everything, with no input to split.
Region whole_region(const Program& program);

// Everything, for a proof about `node`. An input's range may be split if it has one element. Those that reach `node`
// only through elementwise operations are left to the partition of its chain.
Region whole_region(const Program& program, NodeId node);

// Two halves, cut across the variable with the most values that is not idle; none for a single point.
std::optional<std::pair<Region, Region>> split(const Program& program, const Region& region,
                                               const std::set<size_t>& idle_dims = {});

}  // namespace tpcheck
