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

Bound Evidence::permitted(NodeId node, const std::map<NodeId, Bound>& bounds, const Window& window) const {
  if (const auto* leaf = std::get_if<op::Leaf>(&plan.program.nodes[node].operation))
    return {reference::enclose(input.values.at(leaf->tensor), window)};
  return rules::allowed_in_case(plan, node, bounds, {box_of(input.sizes)}, extents_of(window.shape));
}

bool Evidence::is_plain_leaf(int tensor) const {
  return !unseen_states.contains(tensor) && input.values.at(tensor).undefined() == nullptr &&
         input.values.at(tensor).encoded() == nullptr;
}

Enclosure Evidence::ideal_at(NodeId node, int64_t index) const {
  if (!ideal.has(node)) return ideal.refine(node, index);
  const Enclosure& value = ideal[node][index];
  return is_finite(value) || !has_reals(value) ? value : ideal.refine(node, index);
}

std::string Evidence::name_of_element(NodeId node, int64_t index) const {
  const Shape& shape = computed.at(node).shape();
  const std::string name = name_of_node(plan.program, node);
  if (!name.empty()) return element_name(name, shape, index);
  return fmt::format("element {} of {}", to_string(coordinates(shape, index)), describe_node(plan.program, node));
}

Finding Evidence::finding_at(FindingKind kind, NodeId node, int64_t index, const std::string& complaint) const {
  const Program& program = plan.program;
  const Tensor& values = computed.at(node);
  const TensorDecl* tensor = program.tensor_at(node);
  const std::string element = name_of_element(node, index);
  return {.kind = kind,
          .message = element + " " + complaint,
          .source = tensor ? tensor->location : program.nodes[node].location,
          .tensor = name_of_node(program, node),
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
