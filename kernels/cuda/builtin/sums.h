#pragma once

#include "kernels/cuda/builtin/kernel_choice.h"
#include "kernels/cuda/builtin/step.h"

// What the operations that add, or that work along an axis, have in common.
namespace tpcheck::cuda {

// Chooses how to add `length` terms. `side_by_side` sums have their terms next to each other's in memory.
Summation plan_summation(const Step& step, const op::Accumulation& accumulation, int64_t length, int64_t side_by_side);

// The lines of `operand` along `axis`, with a team for each.
class HostLines {
 public:
  HostLines(const Step& step, Value result, Value operand, int axis, const op::Accumulation& accumulation);

  // For kernels whose threads exchange values by shuffles alone.
  void limit_team_to_warp();

  LineArguments along(Addresses addresses) const;
  ptx::LaunchShape launch_shape() const { return shape_for_threads(along_.lines * along_.summation.team); }

 private:
  Value result_;
  Value operand_;
  LineArguments along_ = {};
};

}  // namespace tpcheck::cuda
