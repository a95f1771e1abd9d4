#pragma once

#include <map>
#include <optional>

#include "checkers/rules/bound.h"
#include "checkers/rules/plan.h"

namespace tpcheck::rules {

// What a case allows at a Convert node, several times faster than the general rule, and without its errors. Nothing
// unless it rounds finite values to the nearest of a narrow float that holds their magnitudes.
std::optional<Grid<Enclosure>> rounded_plainly(const Plan& plan, NodeId id, const std::map<NodeId, Bound>& bounds);

// Whether the node rounds probabilities, which a user's kernel may do before it divides them.
bool may_round_early(const Plan& plan, const Node& node);

}  // namespace tpcheck::rules
