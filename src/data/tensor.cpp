#include "data/tensor.h"

#include <fmt/format.h>

#include <functional>
#include <numeric>
#include <utility>

#include "core/error.h"
#include "core/parallel.h"

namespace tpcheck {

int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Shape coordinates(const Shape& shape, int64_t index) {
  Shape result(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) result[axis] = index % shape[axis];
  return result;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

Tensor::Tensor(Scalar type, Shape shape, std::vector<std::byte> bytes) {
  const auto owner = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  *this = Tensor(type, std::move(shape), *owner, owner);
}

Tensor::Tensor(Scalar type, Shape shape, std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
    : type_(type), shape_(std::move(shape)), bytes_(bytes), owner_(std::move(owner)) {
  TPCHECK_ASSERT(std::ssize(bytes_) == element_count(shape_) * format_of(type_).bytes);
}

Tensor Tensor::decoded_from(Encoded source) const {
  Tensor result = *this;
  result.encoded_ = std::make_shared<const Encoded>(std::move(source));
  return result;
}

Tensor Tensor::undefined_at(std::vector<bool> elements) const {
  Tensor result = *this;
  result.undefined_ = std::make_shared<const std::vector<bool>>(std::move(elements));
  return result;
}

const Tensor& Tensor::in_memory() const { return encoded_ ? encoded_->bytes : *this; }

Tensor Tensor::rounded(Scalar type, Shape shape, std::span<const double> values) {
  const int width = format_of(type).bytes;
  std::vector<std::byte> bytes(values.size() * width);
  parallel_for(std::ssize(values), 1 << 16, [&](int64_t begin, int64_t end) {
    // A type that is known when compiling makes this a few instructions.
    const auto as = [&](auto known) __attribute__((flatten)) {
      for (int64_t i = begin; i < end; ++i)
        store_bits(&bytes[i * width], format_of(known).bytes, encode(round_to(values[i], known), known));
    };
    if (type == Scalar::F32) return as(std::integral_constant<Scalar, Scalar::F32>());
    if (type == Scalar::BF16) return as(std::integral_constant<Scalar, Scalar::BF16>());
    as(type);
  });
  return {type, std::move(shape), std::move(bytes)};
}

}  // namespace tpcheck
