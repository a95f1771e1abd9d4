#pragma once

#include <optional>

#include "checkers/conform/evidence.h"

namespace tpcheck {

// The indices of a `topk`, as a target stored them. Their allowed values say nothing of how they fit together, and at a
// tie they span every index between the rivals. So each row is judged as a whole.
struct Selection {
  Grid<Enclosure> indices;
  std::optional<Finding> fault;
};

// Empty unless `node` is the indices of a `topk`, and a buffer holds them within `permitted`.
std::optional<Selection> judge_selection(const Evidence& evidence, NodeId node, const Bound& permitted,
                                         const std::map<NodeId, Bound>& bounds);

}  // namespace tpcheck
