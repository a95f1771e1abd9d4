#pragma once

#include "checkers/solver/inquiry.h"

namespace tpcheck {

// Whether every result of `node` that the plan permits meets the demand, and its ideal is defined. Z3 sees the chain
// of elementwise operations and roundings that ends there; for `exact`, also the sums of whole numbers before it.
SolverAnswer solve(const Knowledge& knowledge, NodeId node, const Demand& demand, Inquiry& inquiry);

}  // namespace tpcheck
