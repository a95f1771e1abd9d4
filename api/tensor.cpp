#include <fmt/core.h>

#include <ostream>

#include "api/conversions.h"

namespace tpcheck::api {
namespace {

// Both enumerations are in the order of the table of formats.
constexpr Scalar scalar_of(Type type) { return static_cast<Scalar>(type); }
static_assert(scalar_of(Type::BF16) == Scalar::BF16 && scalar_of(Type::I8) == Scalar::I8 &&
              scalar_of(Type::Bool) == Scalar::Bool && static_cast<size_t>(Type::Bool) + 1 == kFormats.size());

std::string describe(const Tensor& tensor) {
  return fmt::format("{}{}", name_of(scalar_of(tensor.type())), to_string(tensor.shape()));
}

}  // namespace

Tensor::Tensor(const void* data, Type type, Shape shape, Shape strides, std::shared_ptr<const void> owner)
    : data_(data), type_(type), shape_(std::move(shape)), strides_(std::move(strides)), owner_(std::move(owner)) {
  const auto refuse = [&](std::string_view cause) {
    throw std::invalid_argument(fmt::format("a tensor {} {}", describe(*this), cause));
  };
  int64_t bytes = format_of(scalar_of(type)).bytes;
  for (const int64_t length : shape_) {
    if (length < 0) refuse("has a negative size");
    if (__builtin_mul_overflow(bytes, length, &bytes)) refuse("is too large");
  }
  if (!strides_.empty() && strides_.size() != shape_.size()) refuse("cannot have the strides " + to_string(strides_));
  if (data == nullptr && bytes > 0) refuse("has no data");
}

int64_t Tensor::size() const { return element_count(shape_); }

void Tensor::require_bytes(size_t bytes) const {
  const size_t own = size() * format_of(scalar_of(type_)).bytes;
  if (bytes != own)
    throw std::invalid_argument(fmt::format("a tensor {} has {} bytes, not {}", describe(*this), own, bytes));
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) { return stream << describe(tensor); }

tpcheck::Tensor viewed(const Tensor& tensor) {
  return strided_tensor(scalar_of(tensor.type()), tensor.shape(), tensor.strides(), tensor.data(), nullptr);
}

tpcheck::Tensor copied(const Tensor& tensor) {
  const tpcheck::Tensor view = viewed(tensor);
  return {view.type(), view.shape(), std::vector(view.bytes().begin(), view.bytes().end())};
}

Tensor published(const tpcheck::Tensor& tensor) {
  return {tensor.bytes().data(), static_cast<Type>(tensor.type()), tensor.shape(), Shape(),
          std::make_shared<tpcheck::Tensor>(tensor)};
}

}  // namespace tpcheck::api
