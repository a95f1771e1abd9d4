#pragma once

#include "data/encoded.h"
#include "numeric/block_coding.h"

namespace tpcheck {

// One block of `values`, as ggml's reference quantizer for the format rounds it. Where that is undefined, a NaN does
// not count toward the scale, and a value whose quotient by the scale is not finite is stored as 0.
BlockFields quantize_block(BlockFormat format, const float* values, QuantizerChoices choices = {});

// Sets the sums that Q8_1 and Q8_K store, from the codes and from the scale before it was rounded.
void set_block_sums(BlockFormat format, float scale, BlockFields& fields);

}  // namespace tpcheck
