#include "checkers/rules/attention_order.h"

#include <algorithm>

#include "reference/attention.h"

namespace tpcheck::rules {
namespace {

using namespace reference;

constexpr int64_t kFewestTiledQueries = 4;
constexpr int64_t kMostTiledDepth = 256;
constexpr int64_t kSlabColumns = 128;
constexpr double kManyWarps = 4096;

// The 16-bit type that holds q, k, v and the rounded probabilities.
std::optional<Scalar> tile_type(const std::array<Scalar, 3>& operands, Scalar probabilities) {
  for (const Scalar type : {Scalar::F16, Scalar::BF16}) {
    const auto is_held = [&](Scalar own) { return own == type || format_of(own).bytes == 1; };
    if (std::ranges::all_of(operands, is_held) && (probabilities == Scalar::F32 || probabilities == type)) return type;
  }
  return std::nullopt;
}

// Few rows are each split among more warps, as long as a warp has two blocks.
int64_t fewest_splits(const Extents& result, int64_t queries, int64_t keys) {
  const auto parts = [](int64_t length, int64_t part) { return (length + part - 1) / part; };
  auto rows = static_cast<double>(queries * parts(result.back().hi, kSlabColumns));
  for (size_t axis = 0; axis + 2 < result.size(); ++axis) rows *= static_cast<double>(result[axis].hi);
  return std::min({static_cast<int64_t>(std::ceil(kManyWarps / rows)), parts(keys, 2 * kBlockKeys), kMostSplits});
}

bool is_online(const op::Attention& operation) {
  const Rounding& probabilities = operation.probabilities;
  return operation.accumulation.acc == Rounding{} && operation.accumulation.order == op::Order::Any &&
         (probabilities == Rounding{} || probabilities == Rounding{Scalar::BF16} ||
          probabilities == Rounding{Scalar::F16});
}

}  // namespace

std::vector<AttentionOrder> attention_orders(const Plan& plan, const Node& node, const Scope& scope) {
  const auto& operation = std::get<op::Attention>(node.operation);
  const auto operand = [&](int index) -> const Node& { return plan.program.nodes[node.operands[index]]; };
  const std::array types = {operand(kQueries).type, operand(kKeys).type, operand(kValues).type};
  if (!is_online(operation) || !std::ranges::all_of(types, is_float)) return {};
  const Extents result = scope.extents(node.shape);
  const Extents of_keys = scope.extents(operand(kKeys).shape);
  const Extent queries = result.rbegin()[1];
  const int64_t keys = of_keys.rbegin()[1].hi;

  std::vector<AttentionOrder> orders;
  const std::optional<Scalar> type = tile_type(types, operation.probabilities.type);
  if (type && queries.hi >= kFewestTiledQueries && of_keys.back().lo <= kMostTiledDepth) {
    // The other generations add 16-bit products as one of these does.
    for (const Generation generation :
         plan.generation ? std::vector{*plan.generation} : std::vector{Generation::Ampere, Generation::Hopper})
      orders.push_back({tensor_core(generation, MatrixInstruction::Mma, *type, *type, Scalar::F32)});
  }
  const bool is_fit_for_tiles = type && of_keys.back().hi <= kMostTiledDepth;
  if (is_fit_for_tiles && queries.lo >= kFewestTiledQueries) return orders;
  const int64_t most_queries = is_fit_for_tiles ? std::min(queries.hi, kFewestTiledQueries - 1) : queries.hi;
  Extents least = result;
  for (Extent& extent : least) extent.hi = extent.lo;
  for (int64_t splits = fewest_splits(result, most_queries, keys); splits <= fewest_splits(least, queries.lo, keys);
       ++splits)
    orders.push_back({std::nullopt, splits});
  return orders;
}

}  // namespace tpcheck::rules
