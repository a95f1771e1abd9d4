#pragma once

#include <span>
#include <string_view>
#include <variant>

#include "data/catalog.h"

// Parts of stored tensors, and the same values in other types.
namespace tpcheck::auditing {

using StorageType = std::variant<Scalar, BlockFormat>;

StorageType type_of(const StoredTensor& tensor);
std::string_view name_of(const StorageType& type);
bool is_real(const StorageType& type);
// Whether rows of this shape are whole blocks.
bool fits(const StorageType& type, const Shape& shape);
int64_t bytes_in(const StorageType& type, int64_t values);

// Views of whole blocks, as one axis, and of items along the first axis.
StoredTensor run_of(const StoredTensor& tensor, int64_t first, int64_t count);
StoredTensor rows_of(const StoredTensor& tensor, int64_t first, int64_t count);
// A copy of those items.
StoredTensor rows_at(const StoredTensor& tensor, std::span<const int64_t> rows);

// In F32, unless they are F64 or integers.
Tensor values_of(const StoredTensor& tensor);
// Of an F32 tensor that `as_floats` or `values_of` gave.
std::span<const float> floats_in(const Tensor& values);

// A block format must have a quantizer.
StoredTensor converted(const StoredTensor& tensor, const StorageType& type);
// F32 values after a trip through that type, in F32. fp8 takes them over `scale`, and saturates.
Tensor after_rounding(const Tensor& values, const StorageType& type, double scale = 1);

}  // namespace tpcheck::auditing
