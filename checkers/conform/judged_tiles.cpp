#include "checkers/conform/judged_tiles.h"

#include "checkers/conform/range_faults.h"
#include "checkers/rules/parts.h"

namespace tpcheck {

// Parts are those of a whole tensor, and a sum in order is followed only if all its terms are few.
Tiling::Request request_for_tiles(const Plan& plan, std::vector<NodeId> roots, std::vector<NodeId> ends,
                                  std::function<bool(NodeId)> is_needed_whole) {
  if (may_leave_plan(plan) || !plan.vectors) ends.clear();
  const auto admits = [&plan, ends, is_needed_whole = std::move(is_needed_whole),
                       has_parts = rules::nodes_with_parts(plan.program)](NodeId id) {
    const Node& node = plan.program.nodes[id];
    const auto is_in_order = []<class Op>(const Op& operation) {
      if constexpr (std::same_as<Op, op::Reduce> || std::same_as<Op, op::Matmul>)
        return operation.accumulation.order == op::Order::Sequential;
      return false;
    };
    return (!is_needed_whole(id) || std::ranges::count(ends, id) > 0) && !has_parts[id] &&
           std::ranges::none_of(node.operands, [&](NodeId operand) { return has_parts[operand]; }) &&
           !std::visit(is_in_order, node.operation);
  };
  const auto addend_of = [&plan](NodeId id) {
    return plan.nodes[id].addend ? std::optional(plan.nodes[id].addend->value) : std::nullopt;
  };
  return {std::move(roots), std::move(ends), admits, addend_of};
}

std::vector<int64_t> cells_in_judging(const Program& program, const Sizes& sizes) {
  const Plan plan(program, Kernels::Any);
  const std::vector<NodeId> results = result_nodes(program);
  return Tiling(program, sizes, request_for_tiles(plan, results, results, [](NodeId) { return false; }))
      .cells_at_once();
}

}  // namespace tpcheck
