#include "checkers/witness/lanes.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace tpcheck {

std::map<int, LaneAxes> lane_axes(const Program& program, NodeId root, const Sizes& sizes) {
  std::map<NodeId, LaneAxes> of_nodes;
  // A state leads back to a later node, so the nodes are visited until none changes.
  std::set<NodeId, std::greater<>> pending;
  const auto meet = [&](NodeId id, const LaneAxes& axes) {
    const auto [known, is_new] = of_nodes.emplace(id, axes);
    const LaneAxes before = known->second;
    for (size_t axis = 0; axis < axes.size(); ++axis)
      known->second[axis] = before[axis] == axes[axis] ? axes[axis] : -1;
    if (is_new || known->second != before) pending.insert(id);
  };
  LaneAxes all(program.nodes[root].shape.size());
  std::iota(all.begin(), all.end(), 0);
  meet(root, all);
  std::map<int, LaneAxes> of_tensors;
  while (!pending.empty()) {
    const NodeId id = pending.extract(pending.begin()).value();
    const Node& node = program.nodes[id];
    const LaneAxes& own = of_nodes.at(id);
    if (const auto* leaf = std::get_if<op::Leaf>(&node.operation)) {
      const TensorDecl& tensor = program.tensors[leaf->tensor];
      if (tensor.is_chosen()) of_tensors[leaf->tensor] = own;
      if (tensor.is_structured()) meet(tensor.definition, own);
      if (tensor.role == Role::State) meet(tensor.node, own);
    }
    for (int i = 0; i < std::ssize(node.operands); ++i) {
      const NodeId operand = node.operands[i];
      LaneAxes axes = axes_into(node, i, shape_at(program.nodes[operand].shape, sizes), shape_at(node.shape, sizes));
      for (int& axis : axes) axis = axis < 0 ? axis : own[axis];
      meet(operand, axes);
    }
  }
  return of_tensors;
}

}  // namespace tpcheck
