#pragma once

#include <optional>
#include <vector>

#include "kernels/cuda/builtin/step.h"

// Faster kernels for common work on large f32, bf16 and f16 tensors. None adds a call where it does not apply.
namespace tpcheck::cuda {

// `views` are the result and then two operands of `function`, or one that is only rounded to nearest.
bool map_by_sheets(Step& step, const Shape& space, const std::vector<View>& views, op::Function function = {});

// The step's Matmul. Without a vector, one of ones is taken.
Value vector_product(Step& step, const Value& matrix, const std::optional<Value>& vector, bool from_right);

// The step's Reduce, where it sums rows.
std::optional<Value> row_sums(Step& step, const op::Reduce& reduce);

// Where the reduction adds pairwise in f32 down columns, this does the first levels of its tree, which many warps can
// share. It gives the terms that are left, or else the operand.
Value summed_in_bands(Step& step, const op::Reduce& reduce, Value operand);

}  // namespace tpcheck::cuda
