#include "kernels/rdu/shards.h"

namespace tpcheck::rdu {

std::map<int, Shards> sharded_tensors(const Schedule& schedule) {
  using enum Split::Along;
  const Program& program = schedule.program;
  std::vector<int> readers(program.nodes.size());
  for (const Node& node : program.nodes) {
    for (const NodeId operand : node.operands) ++readers[operand];
  }
  std::map<int, Shards> sharded;
  const auto follow = [&](NodeId id, int from_last, const Shares& shares) {
    int axis = static_cast<int>(program.nodes[id].shape.size()) - 1 - from_last;
    for (; readers[id] == 1; id = program.nodes[id].operands[0]) {
      const Operation& operation = program.nodes[id].operation;
      if (const auto* transpose = std::get_if<op::Transpose>(&operation)) {
        axis = transpose->axes[axis];
        continue;
      }
      const auto* leaf = std::get_if<op::Leaf>(&operation);
      if (leaf == nullptr) return;
      const TensorDecl& tensor = program.tensors[leaf->tensor];
      const bool cuts_blocks =
          tensor.blocks && axis + 1 == std::ssize(tensor.shape) && shares.each % layout_of(*tensor.blocks).values != 0;
      if (tensor.role != Role::State && !tensor.placement.chip && !cuts_blocks) sharded[leaf->tensor] = {axis, shares};
      return;
    }
  };
  for (size_t id = 0; id < program.nodes.size(); ++id) {
    const auto& [along, shares] = schedule.sites[id].split;
    if (along == Terms || along == Rows) follow(program.nodes[id].operands[0], along == Terms ? 0 : 1, shares);
    if (along == Terms || along == Columns) follow(program.nodes[id].operands[1], along == Terms ? 1 : 0, shares);
  }
  return sharded;
}

}  // namespace tpcheck::rdu
