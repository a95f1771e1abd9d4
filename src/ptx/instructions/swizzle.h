#pragma once

#include <cstdint>

#include "ptx/tensor_map.h"

namespace tpcheck::ptx {

// The bytes within which a swizzle moves pieces of 16.
inline uint32_t span_of(TensorMap::Swizzle swizzle) { return 16U << static_cast<int>(swizzle); }

// A piece's place in its span is flipped by the number of its line of 128 bytes, counted from line `first_line`.
inline uint32_t swizzled(uint32_t address, uint32_t span, uint32_t first_line = 0) {
  return address ^ ((address / 128 - first_line) * 16 & (span - 16));
}

}  // namespace tpcheck::ptx
