#include "checkers/rules/copied_blocks.h"

#include "checkers/rules/plan.h"

namespace tpcheck::rules {

std::set<int> sources_of_blocks(const Program& program, NodeId stored) {
  const auto& quantize = std::get<op::Quantize>(program.nodes[stored].operation);
  std::set<int> tensors;
  if (quantize.use != op::Quantize::Use::Stored) return tensors;
  std::set<NodeId> seen;
  for (std::vector<NodeId> pending = program.nodes[stored].operands; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (!seen.insert(id).second) continue;
    const Node& node = program.nodes[id];
    const auto* leaf = std::get_if<op::Leaf>(&node.operation);
    const std::optional<BlockFormat> format = leaf ? program.tensors[leaf->tensor].blocks : std::nullopt;
    if (format && Encoding(*format) == quantize.encoding) tensors.insert(leaf->tensor);
    const auto* earlier = std::get_if<op::Quantize>(&node.operation);
    const bool may_be_skipped = earlier != nullptr && earlier->use == op::Quantize::Use::Permitted;
    for (const NodeId source : may_be_skipped ? node.operands : passed_through(node)) pending.push_back(source);
  }
  return tensors;
}

}  // namespace tpcheck::rules
