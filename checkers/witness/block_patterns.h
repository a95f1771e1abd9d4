#pragma once

#include "checkers/witness/patterns.h"
#include "program/valid_blocks.h"

namespace tpcheck {

// A block whose codes span as much of the range as they can, with a scale of the sign of `direction`.
BlockFields widest_scales(const ValidBlocks& valid, double direction);

// Copies of one block whose values are all at the end of the range that is farther from zero, or as near as they get.
Tensor largest_values(const ValidBlocks& valid, const Shape& shape);

// Decoded blocks that are valid for `range`, which must have some. The ends of the range are values of f32.
Tensor fill_blocks(Pattern pattern, BlockFormat format, const Shape& shape, Range range, Random random);

Tensor fill_one_run_a_row(BlockFormat format, const Shape& shape, Range range, int64_t first_run, Random random);

}  // namespace tpcheck
