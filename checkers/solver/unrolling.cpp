#include "checkers/solver/unrolling.h"

#include <fmt/core.h>

namespace tpcheck::solver {

Unrolling::Unrolling(const Knowledge& first, const Knowledge& later, int64_t steps)
    : original_(first.program),
      steps_(steps),
      knowledge_{.program = program_, .ideal_ranges = first.ideal_ranges, .rdu = first.rdu} {
  program_.dims = original_.dims;
  program_.math = original_.math;
  program_.approximations = original_.approximations;
  for (int64_t step = 0; step < steps; ++step) {
    for (Node node : original_.nodes) {
      for (NodeId& operand : node.operands) operand = at(step, operand);
      if (auto* leaf = std::get_if<op::Leaf>(&node.operation))
        leaf->tensor += static_cast<int>(program_.tensors.size());
      program_.nodes.push_back(std::move(node));
    }
    for (TensorDecl tensor : original_.tensors) {
      if (steps > 1 && tensor.role != Role::Param) tensor.name = fmt::format("{}@{}", tensor.name, step + 1);
      if (tensor.node >= 0) tensor.node = at(step, tensor.node);
      program_.tensors.push_back(std::move(tensor));
    }
  }
  const auto count = static_cast<NodeId>(original_.nodes.size());
  knowledge_.facts = [&first, &later, count](NodeId id) { return (id < count ? first : later).facts(id % count); };
  knowledge_.ideal = [&first, &later, count](NodeId id) { return (id < count ? first : later).ideal(id % count); };
}

NodeId Unrolling::at(int64_t step, NodeId id) const {
  const auto* leaf = std::get_if<op::Leaf>(&original_.nodes[id].operation);
  if (leaf != nullptr && step > 0) {
    const TensorDecl& tensor = original_.tensors[leaf->tensor];
    if (tensor.role == Role::State) return at(step - 1, tensor.node);
    if (tensor.role != Role::Input) return id;
  }
  return static_cast<NodeId>(step * std::ssize(original_.nodes)) + id;
}

Filling Unrolling::rolled(Filling filling) const {
  const auto count = static_cast<int>(original_.tensors.size());
  Filling result;
  result.steps = steps_;
  for (const auto& [tensor, value] : filling.values) result.values.emplace(tensor % count, value);
  result.patches = std::move(filling.patches);
  for (Patch& patch : result.patches) {
    patch.step = patch.tensor / count;
    patch.tensor %= count;
  }
  return result;
}

}  // namespace tpcheck::solver
