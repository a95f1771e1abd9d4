#pragma once

#include <functional>
#include <map>
#include <vector>

#include "program/program.h"

namespace tpcheck {

// The nodes that `roots` depend on, each after its operands and as late as possible. An operand that is a sum comes
// after its siblings, so that a bias is known when the sum that may start from it is reached.
std::vector<NodeId> schedule(const Program& program, const std::vector<NodeId>& roots);

// Gives each node that `roots` depend on the value `evaluate(node, values)`, where `values` has its operands', and
// returns those of the roots. Other values are dropped after their last use.
template <class Value, class Evaluate>
std::map<NodeId, Value> walk(const Program& program, const std::vector<NodeId>& roots, const Evaluate& evaluate) {
  const std::vector<NodeId> order = schedule(program, roots);
  std::vector<int> uses(program.nodes.size());
  for (const NodeId root : roots) ++uses[root];
  for (const NodeId node : order) {
    for (const NodeId operand : program.nodes[node].operands) ++uses[operand];
  }
  std::map<NodeId, Value> values;
  for (const NodeId node : order) {
    Value value = evaluate(node, std::as_const(values));
    values.emplace(node, std::move(value));
    for (const NodeId operand : program.nodes[node].operands) {
      if (--uses[operand] == 0) values.erase(operand);
    }
  }
  return values;
}

template <class Value>
std::vector<Value> operands_of(const Node& node, const std::map<NodeId, Value>& values) {
  std::vector<Value> operands;
  operands.reserve(node.operands.size());
  for (const NodeId operand : node.operands) operands.push_back(values.at(operand));
  return operands;
}

// The Matmul or Sum that `node` is, apart from reshaping.
std::optional<NodeId> sum_behind(const Program& program, NodeId node);

}  // namespace tpcheck
