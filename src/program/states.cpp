#include "program/states.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/strong_components.hpp>

#include "program/launch.h"

namespace tpcheck {
namespace {

constexpr int64_t kDefaultSteps = 64;

template <class... Operations>
bool is_any(const Operation& operation) {
  return (std::holds_alternative<Operations>(operation) || ...);
}

bool is_where(const Node& node) {
  const auto* elementwise = std::get_if<op::Elementwise>(&node.operation);
  return elementwise != nullptr && elementwise->function == op::Function::Where;
}

bool only_moves(const Node& node) {
  return is_where(node) || is_any<op::Leaf, op::Convert, op::Quantize, op::Transpose, op::Reshape, op::Slice,
                                  op::Concat, op::Repeat, op::Gather, op::TopK>(node.operation);
}

// A condition and an index choose among values, and are no part of them.
bool chooses(const Node& node, size_t operand) {
  return operand == 0 ? is_where(node) : is_any<op::Gather>(node.operation);
}

// Whether each node is in a strongly connected component that has arithmetic, given an edge from the next value of each
// state to its start. A start that is in one lies on a cycle through that arithmetic.
std::vector<bool> accumulating_nodes(const Program& program) {
  const size_t count = program.nodes.size();
  boost::adjacency_list<> flow(count);
  for (size_t id = 0; id < count; ++id) {
    const Node& node = program.nodes[id];
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (!chooses(node, i)) boost::add_edge(node.operands[i], id, flow);
    }
  }
  for (const TensorDecl& tensor : program.tensors) {
    if (tensor.role == Role::State) boost::add_edge(tensor.node, tensor.start, flow);
  }
  std::vector<size_t> component(count);
  std::vector<bool> computes(boost::strong_components(flow, component.data()));
  for (size_t id = 0; id < count; ++id) {
    if (!only_moves(program.nodes[id])) computes[component[id]] = true;
  }
  std::vector<bool> result(count);
  for (size_t id = 0; id < count; ++id) result[id] = computes[component[id]];
  return result;
}

}  // namespace

void finish_states(Program& program) {
  bool any = false;
  for (const TensorDecl& tensor : program.tensors) {
    if (tensor.role != Role::State) continue;
    if (tensor.node < 0)
      throw InputError(tensor.location,
                       fmt::format("the state `{}` has no next value: add `next NAME = EXPR`", tensor.name));
    any = true;
  }
  if (any && !program.steps) program.steps = kDefaultSteps;
  for (const Claim& claim : program.claims) {
    if (claim.steps && !program.steps)
      throw InputError(claim.location, "`for N steps` needs a `state`, and the program has none");
  }
}

std::set<std::string> states_to_retype(Program& program, Scalar type) {
  const std::vector<bool> accumulates = accumulating_nodes(program);
  std::set<std::string> names;
  bool any = false;
  for (const TensorDecl& tensor : program.tensors) {
    if (tensor.role != Role::State || tensor.blocks || !is_float(tensor.type.type) || !accumulates[tensor.start])
      continue;
    any = true;
    if (tensor.type.type != type) names.insert(tensor.name);
  }
  if (!any)
    program.notes.push_back(fmt::format("--state {} changes nothing: no float state accumulates", name_of(type)));
  for (const Launch& launch : program.launches) {
    for (const int index : launch.tensors()) {
      const TensorDecl& state = program.tensors[index];
      if (!names.contains(state.name)) continue;
      throw InputError(launch.location, fmt::format("--state {} cannot change `{}`, which this launch takes as {}",
                                                    name_of(type), state.name, name_of(state.type.type)));
    }
  }
  return names;
}

}  // namespace tpcheck
