#pragma once

#include <algorithm>

#include "data/tensor.h"

namespace tpcheck {

// Whether the bytes along any of a file's axes can be counted, in any type. An axis of 0 does not excuse the others.
inline bool is_possible(const Shape& shape) {
  int64_t most_bytes = sizeof(double);
  return std::ranges::none_of(shape, [&](int64_t length) {
    return length < 0 || __builtin_mul_overflow(most_bytes, std::max<int64_t>(length, 1), &most_bytes);
  });
}

}  // namespace tpcheck
