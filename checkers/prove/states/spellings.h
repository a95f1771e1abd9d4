#pragma once

#include <map>
#include <vector>

#include "program/program.h"

namespace tpcheck {

// For each node of a schedule, the first that is written the same way, and so has the same ideal.
std::map<NodeId, NodeId> first_spellings(const Program& program, const std::vector<NodeId>& order);

}  // namespace tpcheck
