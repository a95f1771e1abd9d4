#pragma once

#include <map>
#include <vector>

#include "checkers/prove/region.h"
#include "checkers/rules/bound.h"
#include "checkers/rules/plan.h"
#include "checkers/solver/solver.h"

namespace tpcheck {

inline constexpr double kMostCells = 0x1p20;  // Of one grid in a proof.
inline constexpr double kCellsPerNode = 40;   // The work of bounding a node, beyond that of its cells.

// What the rules give over one region.
struct Bounding {
  std::map<NodeId, Bound> bounds;     // Of the nodes that were asked for.
  std::map<NodeId, NodeFacts> facts;  // Of those and all that they depend on.
  std::map<NodeId, double> costs;     // The work spent on each, in cells.

  double cost() const;
  // Of one pass of the rules up to these nodes.
  double cost_up_to(const Program& program, const std::vector<NodeId>& nodes) const;
};

// Both by index into `Program::tensors`.
using Constants = std::map<int, Tensor>;
using StateBounds = std::map<int, Bound>;

using Ceilings = std::map<NodeId, Bound>;

// The params and starting states whose values a proof takes one by one. Any other is taken as a range.
Constants constants_of(const Program& program);

struct Givens {
  Constants constants;
  StateBounds states;  // At the start of a step, over all sizes. A state that is not here is as declared.
  // What is proved of some nodes at every step, over all sizes, beyond what one step of the rules finds from `states`.
  Ceilings ceilings;
};

// What `bound` and `ceiling` say together of one tensor.
Bound within(Bound bound, const Bound& ceiling);
void add_ceilings(Ceilings& ceilings, const Ceilings& more);

Bounding bound_region(const Plan& plan, const Givens& givens, const Region& region, const std::vector<NodeId>& nodes);

}  // namespace tpcheck
