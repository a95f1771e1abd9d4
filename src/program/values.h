#pragma once

#include <optional>
#include <string>

#include "data/tensor.h"
#include "program/program.h"

// The values of a declared tensor: making them, and checking them.
namespace tpcheck {

// Each part of a tensor has a random sequence of its own, so threads do not change the values.
constexpr int64_t kPartLength = 1 << 14;

// The least and greatest values of `type` in a range. lo > hi if it holds none.
Range values_within(Range range, Scalar type);

// To nearest for a stochastic rounding, which permits that.
Direction direction_of(const Rounding& rounding);
// Whether rounding to the type turns `x` into something that does not stand for it.
bool overflows(double x, const Rounding& rounding);
// "SUBJECT overflows f16, which holds -65504 to 65504"
std::string overflow_cause(const std::string& subject, Scalar type);
// Rounded as declared. What overflows an integer type stops at its end.
Tensor stored_values(const Tensor& original, const TensorDecl& tensor);

// The tensor's data at these sizes, or a uniform draw from its range if it has none. In a block format these are the
// decoded values of blocks, which only come near the data.
Tensor data_values(const TensorDecl& tensor, const Sizes& sizes, uint64_t seed);

// The flat index of the first value that is NaN or outside the range.
std::optional<int64_t> first_outside(const Tensor& values, Range range);

// "x[1, 2]", or "x" for a scalar.
std::string element_name(const std::string& name, const Shape& shape, int64_t index);
// "its range [0, N]", or "the finite values of f16".
std::string range_name(const TensorDecl& tensor);

}  // namespace tpcheck
