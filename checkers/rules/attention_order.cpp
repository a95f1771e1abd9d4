#include "checkers/rules/attention_order.h"

#include <algorithm>

#include "checkers/rules/kernel_order.h"
#include "reference/attention.h"

namespace tpcheck::rules {
namespace {

using namespace reference;

Shape shape_of(const Extents& extents, int64_t Extent::*end) {
  Shape shape;
  for (const Extent& extent : extents) shape.push_back(std::max<int64_t>(extent.*end, 1));
  return shape;
}

}  // namespace

std::vector<AttentionOrder> attention_orders(const Plan& plan, const Node& node, const Scope& scope) {
  const auto& operation = std::get<op::Attention>(node.operation);
  const auto operand = [&](int index) -> const Node& { return plan.program.nodes[node.operands[index]]; };
  const std::array types = {operand(kQueries).type, operand(kKeys).type, operand(kValues).type};
  if (!is_online(operation) || !std::ranges::all_of(types, is_float)) return {};
  if (plan.rdu) return {AttentionOrder{}};
  const Extents result = scope.extents(node.shape);
  const Extents of_keys = scope.extents(operand(kKeys).shape);
  const Extent queries = result.rbegin()[1];
  const Extent depth = of_keys.back();
  const int64_t keys = of_keys.rbegin()[1].hi;

  std::vector<AttentionOrder> orders;
  if (const std::optional<Scalar> type = cuda::attention_tile_type(operation, types, queries.hi, depth.lo)) {
    for (const Generation generation : generations_of(plan))
      orders.push_back({tensor_core(generation, MatrixInstruction::Mma, *type, *type, Scalar::F32)});
  }
  const auto is_tiled = [&](int64_t count) {
    return cuda::attention_tile_type(operation, types, count, depth.hi).has_value();
  };
  if (is_tiled(queries.lo)) return orders;
  // The largest result that goes without tensor cores.
  Shape largest = shape_of(result, &Extent::hi);
  if (is_tiled(queries.hi)) {
    int64_t& most_queries = largest.rbegin()[1];
    for (most_queries = queries.lo; !is_tiled(most_queries + 1);) ++most_queries;
  }
  const int64_t most_splits = cuda::attention_splits(shape_of(result, &Extent::lo), keys);
  for (int64_t splits = cuda::attention_splits(largest, keys); splits <= most_splits; ++splits)
    orders.push_back({std::nullopt, splits});
  return orders;
}

}  // namespace tpcheck::rules
