#include "checkers/witness/lanes.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/overloaded.h"

namespace tpcheck {
namespace {

// For each axis of an operand, the node's axis that it becomes, or -1.
LaneAxes axes_into(const Node& node, int operand, const Shape& from, const Shape& to) {
  const int rank = static_cast<int>(from.size());
  LaneAxes axes(rank, -1);
  const auto line_up_but = [&](std::initializer_list<int> mixed) {
    for (int axis = 0; axis < rank; ++axis) {
      const int same = axis + static_cast<int>(to.size()) - rank;
      if (same >= 0 && from[axis] == to[same] && std::ranges::count(mixed, axis) == 0) axes[axis] = same;
    }
  };
  const int last = rank - 1;
  std::visit(Overloaded{
                 [&](const op::Elementwise&) { line_up_but({}); },
                 [&](const op::Convert&) { line_up_but({}); },
                 [&](const op::Gather&) {},
                 [&](const op::Matmul&) { line_up_but({last - operand}); },
                 [&](const op::Attention&) {
                   if (operand < 3) line_up_but({operand == 2 ? last - 1 : last, operand == 0 ? last : last - 1});
                 },
                 [&](const op::Transpose& transpose) {
                   for (int axis = 0; axis < rank; ++axis) axes[transpose.axes[axis]] = axis;
                 },
                 // An axis survives if it keeps its length and the number of elements before it.
                 [&](const op::Reshape&) {
                   const auto before = [](const Shape& shape, int axis) {
                     return element_count({shape.begin(), shape.begin() + axis});
                   };
                   for (int axis = 0; axis < rank; ++axis) {
                     for (int same = 0; same < std::ssize(to); ++same) {
                       if (from[axis] == to[same] && before(from, axis) == before(to, same)) axes[axis] = same;
                     }
                   }
                 },
                 [&](const auto& operation) {
                   if constexpr (requires { operation.axis; }) {
                     line_up_but({operation.axis});
                   } else {
                     line_up_but({last});
                   }
                 },
             },
             node.operation);
  return axes;
}

}  // namespace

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
    const LaneAxes own = of_nodes.at(id);
    if (const auto* leaf = std::get_if<op::Leaf>(&node.operation)) {
      const TensorDecl& tensor = program.tensors[leaf->tensor];
      if (tensor.varies()) of_tensors[leaf->tensor] = own;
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
