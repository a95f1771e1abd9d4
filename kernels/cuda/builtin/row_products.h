#pragma once

#include "kernels/cuda/builtin/row_view.h"

namespace tpcheck::cuda {

// The step's product in f32, summed in any order, if a kernel can take one operand's stored rows as they are against
// the other's: by integer dots, or as a matvec.
std::optional<Value> multiply_rows(Step& step, NodeValue& a, NodeValue& b);

}  // namespace tpcheck::cuda
