#include "checkers/prove/knowledge.h"

#include <algorithm>
#include <memory>

#include "reference/walk.h"

namespace tpcheck {
namespace {

// Larger grids are made again when they are needed.
constexpr int64_t kMostKeptCells = 1 << 20;

}  // namespace

Knowledge knowledge_of(const Premises& premises) {
  const Program& program = premises.plan.program;
  Knowledge knowledge = {.program = program, .rdu = premises.plan.rdu};
  knowledge.facts = [&premises](NodeId id) {
    const auto known = premises.whole.facts.find(id);
    return known != premises.whole.facts.end() ? known->second : NodeFacts{anything(), kInfinity};
  };
  knowledge.ideal = [&premises, kept = std::make_shared<std::map<NodeId, Grid<Enclosure>>>()](NodeId id) {
    if (premises.whole.bounds.contains(id)) return premises.whole.bounds.at(id).ideal;
    if (kept->contains(id)) return kept->at(id);
    const Region all = whole_region(premises.plan.program);
    Grid<Enclosure> ideal = bound_region(premises.plan, premises.givens, all, {id}).bounds.at(id).ideal;
    if (ideal.size() <= kMostKeptCells) kept->emplace(id, ideal);
    return ideal;
  };
  for (const auto& [tensor, bound] : premises.givens.states) {
    knowledge.ideal_ranges[program.tensors[tensor].start] = hull_of(bound.ideal.cells());
  }
  return knowledge;
}

Premises with_states(const Premises& premises, StateBounds states, const std::vector<NodeId>& nodes) {
  Premises result = {premises.plan, premises.givens};
  result.givens.states = std::move(states);
  result.whole = bound_region(result.plan, result.givens, whole_region(result.plan.program), nodes);
  return result;
}

std::vector<int> states_behind(const Program& program, NodeId node) {
  std::vector<int> states;
  for (size_t done = 0; done <= states.size(); ++done) {
    for (const NodeId id : schedule(program, {done == 0 ? node : program.tensors[states[done - 1]].node})) {
      const auto* leaf = std::get_if<op::Leaf>(&program.nodes[id].operation);
      if (leaf && program.tensors[leaf->tensor].role == Role::State && std::ranges::count(states, leaf->tensor) == 0)
        states.push_back(leaf->tensor);
    }
  }
  return states;
}

std::vector<NodeId> with_next_states(const Program& program, NodeId node) {
  std::vector<NodeId> nodes = {node};
  for (const int state : states_behind(program, node)) {
    if (program.tensors[state].node != node) nodes.push_back(program.tensors[state].node);
  }
  return nodes;
}

}  // namespace tpcheck
