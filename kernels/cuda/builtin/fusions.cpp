#include "kernels/cuda/builtin/fusions.h"

#include <algorithm>
#include <set>

#include "kernels/cuda/builtin/recurrent.h"
#include "kernels/cuda/device/sheet_arguments.h"

namespace tpcheck::cuda {
namespace {

// The results, and the nodes between them and the arguments.
std::set<NodeId> nodes_of(const Program& program, const LibraryCall& call) {
  std::set<NodeId> nodes;
  for (std::vector<NodeId> pending = call.results; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (id < 0 || std::ranges::count(call.arguments, id) != 0 || !nodes.insert(id).second) continue;
    pending.insert(pending.end(), program.nodes[id].operands.begin(), program.nodes[id].operands.end());
  }
  return nodes;
}

bool kernel_can_round(const Node& node) {
  const auto* convert = std::get_if<op::Convert>(&node.operation);
  return convert != nullptr && node.type != Scalar::F32 && SheetTypes::has(node.type) &&
         convert->rounding == Rounding{node.type};
}

}  // namespace

Fusions::Fusions(const Program& program) : covered(program.nodes.size()) {
  std::vector<std::vector<NodeId>> readers(program.nodes.size());
  for (NodeId id = 0; id < std::ssize(program.nodes); ++id) {
    for (const NodeId operand : program.nodes[id].operands) readers[operand].push_back(id);
  }
  std::set<NodeId> needed;  // Whatever reads them.
  for (const int tensor : program.subjects()) needed.insert(program.tensors[tensor].node);
  for (const LibraryCall& call : program.library_calls) needed.insert(call.arguments.begin(), call.arguments.end());

  for (const LibraryCall& call : program.library_calls) {
    if (!has_kernel(program, call)) continue;
    for (const NodeId id : nodes_of(program, call)) covered[id] = true;
    Fusion fusion = {&call, call.results};
    if (NodeId& memory = fusion.results[kNextMemory]; memory >= 0 && !needed.contains(memory)) {
      std::vector<NodeId>& others = readers[memory];
      std::erase_if(others, [&](NodeId reader) { return covered[reader]; });
      if (others.size() == 1 && kernel_can_round(program.nodes[others[0]])) {
        memory = others[0];
        covered[memory] = true;
        fusion.kept = program.nodes[memory].type;
      }
    }
    // As unsigned, a result that nothing reads comes last.
    at[std::ranges::min(fusion.results, {}, [](NodeId id) { return static_cast<uint32_t>(id); })] = fusion;
  }
}

bool is_fused(const Program& program, NodeId node) {
  return std::ranges::any_of(program.library_calls, [&](const LibraryCall& call) {
    const bool may_hold = std::ranges::any_of(call.results, [&](NodeId result) { return result >= node; });
    return may_hold && has_kernel(program, call) && nodes_of(program, call).contains(node);
  });
}

}  // namespace tpcheck::cuda
