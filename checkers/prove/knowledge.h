#pragma once

#include <vector>

#include "checkers/prove/splitting.h"
#include "checkers/solver/inquiry.h"

// What the rules can tell Z3.
namespace tpcheck {

// The premises must outlive it.
Knowledge knowledge_of(const Premises& premises);

// The same premises about `nodes`, with other bounds on the states.
Premises with_states(const Premises& premises, StateBounds states, const std::vector<NodeId>& nodes);

// The states that a node depends on, over any number of steps.
std::vector<int> states_behind(const Program& program, NodeId node);

// `node`, and the next values of those states.
std::vector<NodeId> with_next_states(const Program& program, NodeId node);

}  // namespace tpcheck
