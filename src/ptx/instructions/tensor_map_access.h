#pragma once

#include "ptx/tensor_map.h"
#include "ptx/warp.h"

namespace tpcheck::ptx {

// For the warp's `issuer`.
TensorMap read_tensor_map(Warp& warp, const Instruction& instruction, uint64_t address, Space space);

}  // namespace tpcheck::ptx
