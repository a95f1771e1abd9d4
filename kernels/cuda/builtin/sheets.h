#pragma once

#include <optional>
#include <vector>

#include "kernels/cuda/builtin/step.h"

// Faster kernels for common work on large f32, bf16 and f16 tensors. Each adds no call where they do not apply.
namespace tpcheck::cuda {

// `views` are the result and then two operands of `function`, or one that is only rounded to nearest.
bool map_by_sheets(Step& step, const Shape& space, const std::vector<View>& views, op::Function function = {});

// The step's Matmul, where one of its three lengths is 1.
std::optional<Value> thin_product(Step& step, const op::Accumulation& accumulation);

// The step's Reduce, where it sums rows.
std::optional<Value> row_sums(Step& step, const op::Reduce& reduce);

}  // namespace tpcheck::cuda
