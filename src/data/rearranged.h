#pragma once

#include <functional>

#include "data/tensor.h"

// Tensors made from the elements of others. A block format moves in whole blocks.
namespace tpcheck {

// With the last two axes swapped. Not for a block format.
Tensor transposed(const Tensor& matrices);

// Element i of each axis is element `(first + i) % length` of the source's.
Tensor window(const Tensor& source, const Shape& shape, const Shape& first);

// The number of values that are stored together: a block's, or 1.
int64_t unit_of(const Tensor& tensor);

// A tensor like `model`, whose every run of `length` values is copied from a run of a tensor like it.
using RunSource = std::pair<const Tensor*, int64_t>;
Tensor assembled(const Tensor& model, int64_t length, const std::function<RunSource(int64_t run)>& source_of);

// Each value after `change`, rounded to the same type. Not for a block format.
Tensor mapped(const Tensor& tensor, const std::function<double(double)>& change);

// `above`, with the elements of `below` where it holds `background`. Not for a block format.
Tensor overlaid(const Tensor& below, const Tensor& above, double background);

}  // namespace tpcheck
