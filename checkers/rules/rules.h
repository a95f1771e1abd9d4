#pragma once

#include <map>

#include "checkers/rules/bound.h"
#include "checkers/rules/plan.h"
#include "reference/scope.h"

// The error rules, written once and used twice: on one case they give the allowed values, and on ranges a proof.
namespace tpcheck::rules {

enum class Purpose { Case, Proof };

// The bound of a node that is no Leaf, from those of earlier nodes.
Bound apply(const Plan& plan, NodeId node, const std::map<NodeId, Bound>& bounds, const Scope& scope, Purpose purpose);

// The same in a case, for a window of these extents, from its operands' windows.
Bound allowed_in_case(const Plan& plan, NodeId node, const std::map<NodeId, Bound>& bounds, const Scope& scope,
                      Extents extents);

// The errors times one of a node's weights. An error without a bound keeps none, unless the weight is 0.
Grid<Drift> weighted(const Grid<Drift>& drifts, double weight);

// The bound, in a proof, of a Leaf whose stored values and ideals lie in these grids.
Bound leaf_bound(const Grid<Enclosure>& stored, const std::optional<Grid<Enclosure>>& original);

}  // namespace tpcheck::rules
