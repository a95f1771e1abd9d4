#pragma once

#include <optional>

#include "numeric/sum_order.h"
#include "program/program.h"

// The orders in which the built-in CUDA kernels add.
namespace tpcheck::cuda {

// The order along the last axis in the normalising operations, for each length in the extent.
std::vector<SumOrder> row_orders(const op::Accumulation& accumulation, Extent length);

// The orders of a Matmul or a Reduce that adds. At each size in the box, its sum is one of these, perhaps with some
// terms left out. For a scan, that is the sum of the whole line, and each other is one with terms left out. None is
// given for a product of two encoded operands, or inside a fused kernel.
std::vector<SumOrder> sum_orders(const Program& program, NodeId node, const SizeBox& box);

// For a sum inside a fused kernel, which uses no tensor cores: the most additions that a term passes through.
std::optional<int64_t> fused_depth(const Program& program, NodeId node, int64_t length);

}  // namespace tpcheck::cuda
