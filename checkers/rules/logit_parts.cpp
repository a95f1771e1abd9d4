#include "checkers/rules/logit_parts.h"

#include "checkers/rules/parts.h"
#include "checkers/rules/rounding.h"

namespace tpcheck::rules {

using reference::kKeys;
using reference::kQueries;

std::optional<LogitParts> LogitParts::of(const Step& step, const reference::AttentionBlocks& blocks) {
  const bool has_parts = step.operands[kQueries].parts || step.operands[kKeys].parts;
  return has_parts && step.plan.any_kernel() ? std::optional(LogitParts(step, blocks)) : std::nullopt;
}

LogitParts::LogitParts(const Step& step, const reference::AttentionBlocks& blocks)
    : blocks_(&blocks), depth_(static_cast<double>(step.operands[kQueries].computed.extents().back().hi)) {
  for (const Bound& operand : step.operands) rows_.push_back(Grid<Row>::uniform(operand.computed.extents(), {}));
  for (const int operand : {kQueries, kKeys}) {
    const Parts parts = operand_parts(step, operand);
    const Grid<Enclosure>& values = step.operands[operand].computed;
    const auto one = [](const Enclosure& x, Mag offset, Mag gap, Mag slack) {
      return Row{magnitude(x), offset, gap, slack};
    };
    const Grid<Row> cells = map_cells(values.extents(), one, values, parts.offsets, parts.gaps, parts.slack);
    rows_[operand] = cells.shape() == values.shape() ? collapsed(cells, cells.rank() - 1) : collapsed(cells);
    (operand == kQueries ? of_queries_ : of_keys_) = parts.factors;
  }
  rows_ = blocks.merged(rows_);
  if (const auto& products = std::get<op::Attention>(step.node.operation).accumulation.products)
    of_products_ = unit_roundoff(*products);
}

// As BlockDot does for a matmul, from each row's largest. The magnitudes of the n parts add up to the terms' own and
// 2 oq (|k| + 2 ok) + 2 |q| ok a term. Each is rounded as it is formed and scaled, and passes through at most n
// additions; a tensor core loses a whole ulp more for every 8. `products` may round the parts' excess too.
Grid<Mag> LogitParts::errors(const reference::AttentionBlock& block, const Grid<Mag>& sizes) const {
  const Factors factors = of_queries_ * of_keys_;
  const Mag count = Mag(depth_) * factors.parts;
  const Mag relative = compounded((count * 1.25 + factors.roundings + 3) * kHalfUlp);
  const Mag floor = (factors.reach * kLeastNormal * (factors.roundings + 2) + factors.hidden * kHalfUlp) * count;
  const bool may_overflow = factors.reach * count * (1 + relative) > format_of(Scalar::F32).highest;
  const auto one = [&](Mag size, const Row& q, const Row& k) -> Mag {
    const Mag slack = (of_keys_.takes_sums ? through_gap(q.gap, k.offset) : 0) +
                      (of_queries_.takes_sums ? through_gap(k.gap, q.offset) : 0) +
                      through_gap(q.slack, k.value + k.offset * 2) + through_gap(k.slack, q.value + q.offset * 2);
    const Mag excess = (q.offset * (k.value + k.offset * 2) + q.value * k.offset) * 2;
    const Mag of_excess = excess * depth_ * of_products_ * (1 + relative);
    return may_overflow ? kUnbounded
                        : (size + (excess + slack) * depth_) * relative + slack * depth_ + of_excess + floor;
  };
  const std::vector<Grid<Row>> rows = blocks_->cut(block, rows_);
  return map_cells(sizes.extents(), one, sizes, rows[kQueries], rows[kKeys]);
}

}  // namespace tpcheck::rules
