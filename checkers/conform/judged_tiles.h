#pragma once

#include "checkers/rules/plan.h"
#include "reference/tiles.h"

namespace tpcheck {

// What may be judged in tiles, in a walk to `roots`. An end is not ruled out by `is_needed_whole`.
Tiling::Request request_for_tiles(const Plan& plan, std::vector<NodeId> roots, std::vector<NodeId> ends,
                                  std::function<bool(NodeId)> is_needed_whole);

// For each node, how many of its cells exist at once where only the results of any kernel are judged.
std::vector<int64_t> cells_in_judging(const Program& program, const Sizes& sizes);

}  // namespace tpcheck
