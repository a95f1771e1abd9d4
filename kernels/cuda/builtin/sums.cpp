#include "kernels/cuda/builtin/sums.h"

#include <algorithm>

namespace tpcheck::cuda {

Summation plan_summation(const Step& step, const op::Accumulation& accumulation, int64_t length, int64_t side_by_side) {
  const Teamwork work = teamwork(accumulation, length, side_by_side);
  return {step.rounder(accumulation.acc), work.team, work.pairwise};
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
