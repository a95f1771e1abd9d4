#include "kernels/cuda/builtin/sums.h"

#include <algorithm>
#include <bit>

#include "kernels/cuda/builtin/convert.h"

namespace tpcheck::cuda {

Scalar arithmetic_for_sum(const Rounding& acc, std::initializer_list<Scalar> operands) {
  if (!is_float(acc.type) && std::ranges::none_of(operands, is_float)) return Scalar::I64;
  const bool fits = std::ranges::all_of(operands, [](Scalar type) { return holds(Scalar::F32, type); });
  return fits && acc == Rounding{Scalar::F32} ? Scalar::F32 : Scalar::F64;
}

Scalar exact_arithmetic(Scalar type) {
  if (!is_float(type)) return Scalar::I64;
  return type == Scalar::F64 ? Scalar::F64 : Scalar::F32;
}

// Under `order = any`, a term passes through at most ceil(length / 32) + 10 additions in each of the three choices:
// ceil(log2(length)) + 1 for a thread, ceil(length / 32) + 5 for a warp, and ceil(length / 256) + 8 for a block.
Summation plan_summation(const Step& step, const op::Accumulation& accumulation, int64_t length, int64_t side_by_side) {
  constexpr int64_t kLongEnoughForBlock = 16 * kBlockThreads;
  const Rounder acc = step.rounder(accumulation.acc);
  if (accumulation.order == op::Order::Sequential) return {acc, 1, false};
  // With a thread for each sum, a warp reads neighbours.
  if (side_by_side >= kWarp) return {acc, 1, true};

  const bool pairwise = accumulation.order == op::Order::Pairwise;
  // The warps of a block each finish the sum for themselves, and stochastic rounding would let them disagree.
  const bool repeatable = accumulation.acc.mode != Rounding::Mode::Stochastic;
  if (length >= kLongEnoughForBlock && !pairwise && repeatable) return {acc, kBlockThreads, false};
  return {acc, static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(length, kWarp))), pairwise};
}

HostLines::HostLines(const Step& step, Value result, Value operand, int axis, const op::Accumulation& accumulation)
    : result_(std::move(result)), operand_(std::move(operand)) {
  const Shape& shape = operand_.shape;
  along_.length = shape[axis];
  along_.lines = element_count(shape) / along_.length;
  along_.stride = element_count({shape.begin() + axis + 1, shape.end()});
  along_.summation = plan_summation(step, accumulation, along_.length, along_.stride);
}

void HostLines::limit_team_to_warp() { along_.summation.team = std::min(along_.summation.team, kWarp); }

LineArguments HostLines::along(Addresses addresses) const {
  LineArguments along = along_;
  along.result = result_.array(addresses);
  along.operand = operand_.array(addresses);
  along.summation.acc = at_step(along.summation.acc, addresses);
  return along;
}

}  // namespace tpcheck::cuda
