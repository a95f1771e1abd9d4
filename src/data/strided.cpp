#include "data/strided.h"

#include <algorithm>

#include "core/error.h"
#include "core/parallel.h"

namespace tpcheck {
namespace {

// A task copies a tile at a time, so that a transposed source is read by whole cache lines too.
constexpr int64_t kTile = 64;

bool is_packed(const Shape& shape, const Shape& strides) {
  int64_t step = 1;
  for (size_t axis = strides.size(); axis-- > 0; step *= shape[axis]) {
    if (shape[axis] > 1 && strides[axis] != step) return false;
  }
  return true;
}

template <int kWidth>
void gather(const std::byte* first, const Shape& shape, const Shape& strides, std::byte* out) {
  const int64_t length = shape.back();
  const int64_t step = strides.back() * kWidth;
  parallel_for(element_count(shape) / length, std::max(kTile, (1 << 16) / length), [&](int64_t begin, int64_t end) {
    std::vector<const std::byte*> rows(end - begin, first);
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t axis = std::ssize(shape) - 2, rest = row; axis >= 0; rest /= shape[axis--])
        rows[row - begin] += rest % shape[axis] * strides[axis] * kWidth;
    }
    for (int64_t column = 0; column < length; column += kTile) {
      for (int64_t row = begin; row < end; ++row) {
        const std::byte* from = rows[row - begin];
        for (int64_t i = column; i < std::min(length, column + kTile); ++i)
          std::memcpy(out + (row * length + i) * kWidth, from + i * step, kWidth);
      }
    }
  });
}

}  // namespace

Tensor strided_tensor(Scalar type, const Shape& shape, const Shape& strides, const void* first,
                      std::shared_ptr<const void> owner) {
  TPCHECK_ASSERT(strides.empty() || strides.size() == shape.size());
  const int width = format_of(type).bytes;
  const auto* source = static_cast<const std::byte*>(first);
  const auto size = static_cast<size_t>(element_count(shape) * width);
  if (size == 0 || is_packed(shape, strides)) {
    if (reinterpret_cast<uintptr_t>(first) % width == 0) return {type, shape, {source, size}, std::move(owner)};
    return {type, shape, std::vector(source, source + size)};
  }
  std::shared_ptr<std::byte[]> bytes(new std::byte[size]);
  (width == 1   ? gather<1>
   : width == 2 ? gather<2>
   : width == 4 ? gather<4>
                : gather<8>)(source, shape, strides, bytes.get());
  return {type, shape, {bytes.get(), size}, bytes};
}

}  // namespace tpcheck
