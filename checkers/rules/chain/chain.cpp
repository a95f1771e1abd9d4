#include "checkers/rules/chain/chain.h"

#include <map>

#include "checkers/rules/plan.h"

namespace tpcheck::rules {

bool is_pointwise(const Node& node) {
  return std::holds_alternative<op::Elementwise>(node.operation) || std::holds_alternative<op::Convert>(node.operation);
}

Chain::Chain(const Program& program, NodeId node) {
  std::map<NodeId, size_t> place_of;
  for (std::vector<NodeId> pending = {node}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    const Node& own = program.nodes[id];
    if (place_of.emplace(id, 0).second && is_pointwise(own))
      pending.insert(pending.end(), own.operands.begin(), own.operands.end());
  }
  for (auto& [id, place] : place_of) {
    if (is_pointwise(program.nodes[id])) continue;
    place = places();
    sources.push_back(id);
  }
  for (auto& [id, place] : place_of) {
    if (!is_pointwise(program.nodes[id])) continue;
    place = places();
    Link& link = links.emplace_back(Link{id});
    for (const NodeId operand : program.nodes[id].operands) link.operands.push_back(place_of.at(operand));
  }
}

bool is_transcendental(const Node& node) {
  using F = op::Function;
  return is_function(node, {F::Exp, F::Log, F::Log2, F::Tanh, F::Sigmoid, F::Erf, F::Sin, F::Cos, F::Silu, F::Softplus,
                            F::Gelu, F::GeluTanh});
}

}  // namespace tpcheck::rules
