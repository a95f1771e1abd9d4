#pragma once

#include "data/tensor.h"

namespace tpcheck {

// The tensor whose element at [i, j, …] lies `i * strides[0] + j * strides[1] + …` elements from `first`. Where that is
// packed and aligned it is viewed in place, and `owner` keeps it alive; otherwise it is copied. Strides may be negative
// or zero, and none at all mean row-major.
Tensor strided_tensor(Scalar type, const Shape& shape, const Shape& strides, const void* first,
                      std::shared_ptr<const void> owner);

}  // namespace tpcheck
