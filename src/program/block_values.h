#pragma once

#include <functional>
#include <optional>
#include <string>

#include "program/program.h"
#include "program/valid_blocks.h"

// The values of tensors in block formats. Each is decoded, and remembers its blocks.
namespace tpcheck {

// `block(index, random)` gives each block. It is called on the threads, with draws that do not depend on them.
Tensor make_blocks(BlockFormat format, const Shape& shape, Random random,
                   const std::function<BlockFields(int64_t, Random&)>& block);

Tensor drawn_blocks(const TensorDecl& tensor, const Shape& shape, Range range, uint64_t seed);

// The tensor's data, which lies in the range, as blocks: the quantizer's where the format has one, and otherwise a fit.
// If the tensor varies they are valid for the range. For a constant it is enough that their values lie in it.
Tensor blocks_near(const Tensor& values, const TensorDecl& tensor, Range range);

// How far a valid Q8_1 block's stored sum may be from the sum of its values, for these magnitudes.
double largest_sum_gap(double scale, double sum);

// "block 2 of row 5 has scales that encode 1.5" for the first block that is not valid for the range, that has a scale
// which is not finite, or whose stored sum is not that of its values.
std::optional<std::string> first_invalid_block(const Tensor& blocks, Range range);

}  // namespace tpcheck
