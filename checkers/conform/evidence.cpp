#include "checkers/conform/evidence.h"

#include <fmt/core.h>

#include "checkers/conform/describe.h"
#include "checkers/rules/block_leaf.h"
#include "checkers/rules/rules.h"
#include "program/values.h"
#include "reference/evaluate.h"

namespace tpcheck {

Bound Evidence::permitted(NodeId node, const std::map<NodeId, Bound>& bounds) const {
  if (const auto* leaf = std::get_if<op::Leaf>(&plan.program.nodes[node].operation)) {
    if (unseen_states.contains(leaf->tensor)) return {unseen_states.at(leaf->tensor)};
    const Tensor& stored = input.values.at(leaf->tensor);
    Bound values = {reference::enclose(stored)};
    for (int64_t i = 0; stored.undefined() != nullptr && i < stored.size(); ++i) {
      if ((*stored.undefined())[i]) values.computed[i] = anything();
    }
    return stored.encoded() ? rules::with_stored_blocks(stored, values, plan) : values;
  }
  return rules::apply(plan, node, bounds, {box_of(input.sizes)}, rules::Purpose::Case);
}

Enclosure Evidence::ideal_at(NodeId node, int64_t index) const {
  if (!ideal.has(node)) return ideal.refine(node, index);
  const Enclosure& value = ideal[node][index];
  return is_finite(value) || !has_reals(value) ? value : ideal.refine(node, index);
}

Finding Evidence::finding_at(FindingKind kind, NodeId node, int64_t index, const std::string& complaint) const {
  const Program& program = plan.program;
  const Tensor& values = computed.at(node);
  const TensorDecl* tensor = program.tensor_at(node);
  const std::string name = name_of_node(program, node);
  const std::string element = !name.empty()
                                  ? element_name(name, values.shape(), index)
                                  : fmt::format("element {} of {}", to_string(coordinates(values.shape(), index)),
                                                describe_node(program, node));
  return {.kind = kind,
          .message = element + " " + complaint,
          .source = tensor ? tensor->location : program.nodes[node].location,
          .tensor = name,
          .details = {{"element", element},
                      {"computed", describe(values, index)},
                      {"ideal", describe_ideal(ideal.refine(node, index))}}};
}

std::vector<NodeId> result_nodes(const Program& program) {
  std::vector<NodeId> nodes;
  for (const TensorDecl& tensor : program.tensors) {
    if (tensor.is_result()) nodes.push_back(tensor.node);
  }
  return nodes;
}

}  // namespace tpcheck
