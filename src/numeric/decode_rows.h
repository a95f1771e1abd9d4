#pragma once

#include <cstddef>
#include <span>

#include "numeric/format.h"

namespace tpcheck {

// Decodes as many packed values as `values` holds. The common floats go in vectors.
void decode_each(Scalar type, const std::byte* bytes, std::span<double> values);

}  // namespace tpcheck
