#include "device/names.h"

#include <fmt/core.h>

namespace tpcheck {
namespace {

// The operand, where the node leaves its values in that operand's buffer.
std::optional<NodeId> shares_with(const Program& program, const Node& node) {
  const auto* convert = std::get_if<op::Convert>(&node.operation);
  const bool keeps = convert != nullptr && program.nodes[node.operands[0]].type == node.type;
  return keeps || std::holds_alternative<op::Reshape>(node.operation) ? std::optional(node.operands[0]) : std::nullopt;
}

}  // namespace

std::vector<std::string> buffer_names(const Program& program) {
  std::vector<std::string> names(program.nodes.size());
  for (const TensorDecl& tensor : program.tensors) {
    for (const NodeId node : {tensor.node, tensor.start}) {
      if (node >= 0 && names[node].empty()) names[node] = tensor.name;
    }
  }
  for (size_t id = names.size(); id-- > 0;) {
    const Node& node = program.nodes[id];
    if (const auto* leaf = std::get_if<op::Leaf>(&node.operation)) names[id] = program.tensors[leaf->tensor].name;
    const std::optional<NodeId> owner = shares_with(program, node);
    if (owner && names[*owner].empty()) names[*owner] = names[id];
  }
  for (size_t id = 0; id < names.size(); ++id) {
    const Node& node = program.nodes[id];
    const auto* quantize = std::get_if<op::Quantize>(&node.operation);
    if (quantize != nullptr && quantize->use == op::Quantize::Use::Touch) {
      names[id] = fmt::format("quant({})", names[node.operands[0]]);
    } else if (names[id].empty()) {
      names[id] = fmt::format("the result of `{}`", name_of(node.operation));
    }
  }
  return names;
}

}  // namespace tpcheck
