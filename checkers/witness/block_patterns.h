#pragma once

#include "checkers/witness/patterns.h"

namespace tpcheck {

// Decoded blocks that are valid for `range`, which must have some. The ends of the range are values of f32.
Tensor fill_blocks(Pattern pattern, BlockFormat format, const Shape& shape, Range range, Random random);

Tensor fill_one_run_a_row(BlockFormat format, const Shape& shape, Range range, int64_t first_run, Random random);

}  // namespace tpcheck
