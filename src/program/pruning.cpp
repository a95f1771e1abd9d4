#include "program/pruning.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "program/launch.h"

namespace tpcheck {
namespace {

std::vector<NodeId*> roots_of(Program& program) {
  std::vector<NodeId*> roots;
  for (TensorDecl& tensor : program.tensors) {
    for (NodeId* node : {&tensor.node, &tensor.start, &tensor.definition}) {
      if (*node >= 0) roots.push_back(node);
    }
  }
  for (Launch& launch : program.launches) {
    std::ranges::copy(launch.activations_to_renumber(), std::back_inserter(roots));
  }
  return roots;
}

std::vector<bool> needed_nodes(const Program& program, const std::vector<NodeId*>& roots) {
  std::map<NodeId, const LibraryCall*> calls;
  for (const LibraryCall& call : program.library_calls) {
    for (const NodeId result : call.results) calls[result] = &call;
  }
  std::vector<bool> needed(program.nodes.size());
  for (const NodeId* root : roots) needed[*root] = true;
  for (auto id = static_cast<NodeId>(needed.size()); id-- > 0;) {
    if (!needed[id]) continue;
    for (const NodeId operand : program.nodes[id].operands) needed[operand] = true;
    if (const auto call = calls.find(id); call != calls.end()) {
      for (const NodeId argument : call->second->arguments) needed[argument] = true;
    }
  }
  return needed;
}

}  // namespace

void drop_unused_nodes(Program& program) {
  const std::vector<NodeId*> roots = roots_of(program);
  const std::vector<bool> needed = needed_nodes(program, roots);
  std::vector<NodeId> renumbered(needed.size(), -1);
  const auto renumber = [&](std::vector<NodeId>& ids) {
    for (NodeId& id : ids) id = renumbered[id];
  };
  std::vector<Node> kept;
  for (size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id]) continue;
    renumbered[id] = static_cast<NodeId>(kept.size());
    renumber(kept.emplace_back(std::move(program.nodes[id])).operands);
  }
  program.nodes = std::move(kept);
  for (NodeId* root : roots) *root = renumbered[*root];
  for (LibraryCall& call : program.library_calls) {
    renumber(call.arguments);
    renumber(call.results);
  }
  std::erase_if(program.library_calls, [](const LibraryCall& call) {
    return std::all_of(call.results.begin(), call.results.end(), [](NodeId result) { return result < 0; });
  });
}

}  // namespace tpcheck
