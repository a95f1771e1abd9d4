#pragma once

#include <optional>
#include <string>

#include "data/tensor.h"

// Tensors that are stored as codes and scales.
namespace tpcheck {

// Of the U8 tensor that encodes values of this shape: for a block format the same axes with the last one in bytes, and
// otherwise one axis. The gaps between the parts of ScaledCodes count, and nothing follows the scales.
Shape byte_shape(const Encoding& encoding, const Shape& shape);

// The values that `bytes` encode, which remember them. A block format gives F32, bit for bit as ggml does, and
// ScaledCodes give the exact products as F64. Any bytes decode, perhaps to NaN.
Tensor decoded(const Encoding& encoding, const Shape& shape, const Tensor& bytes);

// Rounded to F32, at an address where they can be read as floats.
Tensor as_floats(const Tensor& values);

// Where a quantizer has a choice.
struct QuantizerChoices {
  bool other_tie_rule = false;  // Away from zero where the definition ties to even, and the reverse.
  bool sum_of_inputs = false;   // Q8_1's block sum as ggml's CUDA code takes it, and not the scale times the codes.
};

// `values` rounded to f32, encoded and decoded. A block format must have a quantizer, and whole blocks.
Tensor quantized(const Encoding& encoding, const Tensor& values, QuantizerChoices choices = {});

// "block 2 of row 5", for the block at this flat index.
std::string block_name(const Tensor& blocks, int64_t index);

// The first block with a scale, minimum or sum that is not finite, and "the scale NaN".
std::optional<std::pair<int64_t, std::string>> first_bad_field(BlockFormat format, std::span<const std::byte> blocks);
// "block 2 of row 5 has the scale NaN".
std::optional<std::string> first_bad_block(const Tensor& blocks);

}  // namespace tpcheck
