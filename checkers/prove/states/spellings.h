#pragma once

#include <map>
#include <vector>

#include "program/program.h"

namespace tpcheck {

// The first node back from `node` that is no declared rounding.
NodeId before_rounding(const Program& program, NodeId node);

// For each node of a schedule, the first that is written the same way, and so has the same ideal.
std::map<NodeId, NodeId> first_spellings(const Program& program, const std::vector<NodeId>& order);

}  // namespace tpcheck
