#pragma once

#include <map>

#include "checkers/rules/bound.h"
#include "checkers/rules/plan.h"
#include "core/finding.h"
#include "program/case.h"
#include "reference/ideal.h"
#include "reference/window.h"

namespace tpcheck {

// Differences below this come from underflow, and tell nothing.
inline constexpr double kNegligible = 0x1p-100;

// One step of a case, with what a target computed for it and the ideal of its outputs.
struct Evidence {
  const Plan& plan;
  const Case& input;
  const std::map<NodeId, Tensor>& computed;
  reference::Ideal& ideal;
  // What each state may hold at the step's start, where the target did not show it.
  const std::map<int, Grid<Enclosure>>& unseen_states;

  // What a node may hold, given the bounds of earlier ones.
  Bound permitted(NodeId node, const std::map<NodeId, Bound>& bounds) const;
  // The same in a window, from the operands' windows. Of a Leaf only if it `is_plain_leaf`.
  Bound permitted(NodeId node, const std::map<NodeId, Bound>& bounds, const Window& window) const;
  // Whether a Leaf's values are all that is known of it.
  bool is_plain_leaf(int tensor) const;
  // Refined if the first tier cannot tell whether it is finite.
  Enclosure ideal_at(NodeId node, int64_t index) const;
  // Of a node that was computed.
  std::string name_of_element(NodeId node, int64_t index) const;
  // "ELEMENT `complaint`", at the node's line, with the element's computed and ideal values.
  Finding finding_at(FindingKind kind, NodeId node, int64_t index, const std::string& complaint) const;
};

// The nodes of the outputs, and of the states' next values.
std::vector<NodeId> result_nodes(const Program& program);

}  // namespace tpcheck
