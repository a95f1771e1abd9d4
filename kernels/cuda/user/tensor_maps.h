#pragma once

#include "program/launch.h"
#include "ptx/tensor_map.h"

namespace tpcheck::cuda {

// Without its address. Throws InputError, at `launch`, for one that cuTensorMapEncodeTiled refuses.
ptx::TensorMap tensor_map_of(const Launch::TensorMapArgument& argument, const TensorDecl& tensor, const Sizes& sizes,
                             const Location& launch);

}  // namespace tpcheck::cuda
