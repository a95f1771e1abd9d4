#pragma once

#include "data/tensor.h"
#include "numeric/decode_rows.h"

namespace tpcheck::reference {

// Whether each element is defined, and a double holds it.
inline bool decodes_to_doubles(const Tensor& tensor) {
  return tensor.type() != Scalar::I64 && tensor.undefined() == nullptr;
}

inline const std::byte* address_of(const Tensor& tensor, int64_t element) {
  return &tensor.bytes()[element * format_of(tensor.type()).bytes];
}

// Consecutive elements of such a tensor.
inline void decode_run(const Tensor& tensor, int64_t first, std::span<double> values) {
  decode_each(tensor.type(), address_of(tensor, first), values);
}

}  // namespace tpcheck::reference
