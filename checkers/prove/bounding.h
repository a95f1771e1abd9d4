#pragma once

#include <map>
#include <vector>

#include "checkers/prove/region.h"
#include "checkers/rules/bound.h"
#include "checkers/rules/plan.h"
#include "checkers/solver/solver.h"

namespace tpcheck {

// What the rules give over one region.
struct Bounding {
  std::map<NodeId, Bound> bounds;     // Of the nodes that were asked for.
  std::map<NodeId, NodeFacts> facts;  // Of those and all that they depend on.
  std::map<NodeId, double> costs;     // The work spent on each, in cells.
};

// The params whose values a proof takes one by one, by index into `Program::tensors`. Any other is taken as a range.
using Constants = std::map<int, Tensor>;
Constants constants_of(const Program& program);

Bounding bound_region(const Plan& plan, const Constants& constants, const Region& region,
                      const std::vector<NodeId>& nodes);

}  // namespace tpcheck
