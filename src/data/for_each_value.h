#pragma once

#include "data/tensor.h"

namespace tpcheck {

// Calls `body(index, value)` for elements [begin, end). A type that is known when compiling makes decoding a few
// instructions, so the common ones have loops of their own.
template <class Body>
void for_each_value(const Tensor& tensor, int64_t begin, int64_t end, const Body& body) {
  const auto as = [&]<Scalar kType>() {
    constexpr int kWidth = format_of(kType).bytes;
    const std::byte* bytes = tensor.bytes().data();
    for (int64_t i = begin; i < end; ++i) {
      uint64_t bits = 0;
      std::memcpy(&bits, bytes + i * kWidth, kWidth);
      body(i, decode(bits, kType));
    }
  };
  if (tensor.type() == Scalar::F32) return as.template operator()<Scalar::F32>();
  if (tensor.type() == Scalar::BF16) return as.template operator()<Scalar::BF16>();
  if (tensor.type() == Scalar::F16) return as.template operator()<Scalar::F16>();
  for (int64_t i = begin; i < end; ++i) body(i, tensor.value(i));
}

inline std::vector<double> values_of(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  for_each_value(tensor, 0, tensor.size(), [&](int64_t i, double value) { values[i] = value; });
  return values;
}

}  // namespace tpcheck
