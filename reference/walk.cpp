#include "reference/walk.h"

#include <algorithm>

namespace tpcheck {

std::optional<NodeId> sum_behind(const Program& program, NodeId node) {
  while (std::holds_alternative<op::Reshape>(program.nodes[node].operation)) node = program.nodes[node].operands[0];
  const Operation& operation = program.nodes[node].operation;
  const auto* reduce = std::get_if<op::Reduce>(&operation);
  if (std::holds_alternative<op::Matmul>(operation) || (reduce && reduce->kind == op::Reduce::Kind::Sum)) return node;
  return std::nullopt;
}

std::vector<NodeId> schedule(const Program& program, const std::vector<NodeId>& roots) {
  enum class State : uint8_t { Unseen, Opened, Done };
  std::vector<State> states(program.nodes.size(), State::Unseen);
  std::vector<NodeId> order;
  // The latest root goes first, so that a root among its operands is not reached ahead of its place.
  std::vector<NodeId> stack = roots;
  std::sort(stack.begin(), stack.end());
  while (!stack.empty()) {
    const NodeId node = stack.back();
    if (states[node] == State::Unseen) {
      states[node] = State::Opened;
      const std::vector<NodeId>& operands = program.nodes[node].operands;
      const auto pushed = stack.insert(stack.end(), operands.rbegin(), operands.rend());
      std::stable_partition(pushed, stack.end(),
                            [&](NodeId operand) { return sum_behind(program, operand).has_value(); });
    } else {
      if (states[node] == State::Opened) order.push_back(node);
      states[node] = State::Done;
      stack.pop_back();
    }
  }
  return order;
}

}  // namespace tpcheck
