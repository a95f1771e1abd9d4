#pragma once

#include "checkers/witness/patterns.h"

namespace tpcheck {

// Decoded blocks that are valid for `range`, which must have some. The ends of the range are values of f32.
Tensor fill_blocks(Pattern pattern, BlockFormat format, const Shape& shape, Range range, Random random);

}  // namespace tpcheck
