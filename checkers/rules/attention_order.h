#pragma once

#include <optional>
#include <vector>

#include "checkers/rules/plan.h"
#include "kernels/cuda/builtin/kernel_choice.h"
#include "kernels/cuda/device/attention_arguments.h"
#include "reference/scope.h"

// The orders in which the built-in attention kernels add.
namespace tpcheck::rules {

// They add this many keys from zero, merge that into a running sum, and end by merging up to 8 of those.
inline constexpr int64_t kBlockKeys = cuda::kBlockKeys;
using cuda::kMostSplits;

struct AttentionOrder {
  // The tensor cores that take q . k and each block of keys. Without them both are FMAs in ascending order.
  std::optional<TensorCore> unit;
  int64_t splits = 1;  // The running sums, which take the blocks in turn.
};

// The orders that an Attention node of finite operands may get at the scope's sizes; none unless it is sure to get an
// online kernel. Fewer keys may get fewer splits, of at most two blocks each, which errs no more.
std::vector<AttentionOrder> attention_orders(const Plan& plan, const Node& node, const Scope& scope);

}  // namespace tpcheck::rules
