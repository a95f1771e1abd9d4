#include "checkers/witness/constructed.h"

#include "checkers/witness/constructions.h"
#include "checkers/witness/cost.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

// The tensors that a construction leaves open are at the end of their range that is farther from zero.
Probe probe_of(const Program& program, const Sizes& sizes, const Construction& construction) {
  std::map<int, double> ends;
  for (int i = 0; i < std::ssize(program.tensors); ++i) {
    if (!program.tensors[i].varies()) continue;
    const Range range = value_range(program.tensors[i], box_of(sizes));
    if (std::isfinite(range.lo) && -range.lo > range.hi) ends[i] = range.lo;
  }
  const Probe rest = constant_probe(program, sizes, ends, 0);
  const auto make = [rest, construction] {
    Case input = rest.make();
    input.origin = construction.origin;
    take_inputs(input, construction.values);
    input.inputs_at = [construction, steady = input.inputs_at(0)](int64_t step) {
      std::map<int, Tensor> inputs = steady;
      const auto take = [&](const std::map<int, Tensor>& chosen) {
        for (const auto& [tensor, values] : chosen) {
          if (inputs.contains(tensor)) inputs[tensor] = values;
        }
      };
      take(construction.values);
      if (construction.inputs_at) take(construction.inputs_at(step));
      return inputs;
    };
    return input;
  };
  return {sizes, construction.steps > 0 ? construction.steps : rest.steps, make};
}

// The nodes that add or quantize, where some operand has been through no sum, so that a case may choose it.
std::vector<NodeId> sites_of(const Program& program, NodeId root) {
  std::vector<NodeId> sites;
  std::vector<bool> is_mixed(program.nodes.size());
  for (const NodeId id : schedule(program, {root})) {
    const Node& node = program.nodes[id];
    const auto mixes = []<class Op>(const Op&) {
      return std::same_as<Op, op::Reduce> || std::same_as<Op, op::Matmul> || std::same_as<Op, op::Normalize> ||
             std::same_as<Op, op::Attention>;
    };
    const auto of_operand = [&](NodeId operand) -> bool { return is_mixed[operand]; };
    const bool is_site = std::visit(mixes, node.operation) || std::holds_alternative<op::Quantize>(node.operation);
    is_mixed[id] = std::visit(mixes, node.operation) || std::ranges::any_of(node.operands, of_operand);
    if (is_site && !std::ranges::all_of(node.operands, of_operand)) sites.push_back(id);
  }
  return sites;
}

}  // namespace

std::vector<Probe> constructed_probes(const Plan& plan, int subject, const Sizes& sizes, uint64_t seed, double effort) {
  using namespace witness;
  const Program& program = plan.program;
  if (!is_runnable(program, sizes, 1)) return {};
  const Case constants = constant_part(program, sizes);
  const NodeId root = program.tensors[subject].node;
  const std::vector<NodeId> sites = sites_of(program, root);
  const double share = effort / static_cast<double>(std::max<size_t>(sites.size(), 1));

  // The first construction of every site goes before any second one.
  std::multimap<size_t, Probe> ranked;
  const auto add = [&](const Constructions& constructions) {
    for (size_t i = 0; i < constructions.size(); ++i) ranked.emplace(i, probe_of(program, sizes, constructions[i]));
  };
  for (const auto construct : {of_state, of_formula}) add(construct({plan, constants, subject, root, seed, effort}));
  for (const auto construct : {of_quantizer, of_attention, of_row, of_sum}) {
    for (const NodeId id : sites) add(construct({plan, constants, subject, id, seed, share}));
  }
  std::vector<Probe> probes;
  probes.reserve(ranked.size());
  for (auto& entry : ranked) probes.push_back(std::move(entry.second));
  return probes;
}

}  // namespace tpcheck
