#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tpcheck/export.h"

namespace tpcheck::api {

enum class Type { F64, F32, TF32, F16, BF16, E4M3, E5M2, I8, U8, I16, I32, I64, Bool };

using Shape = std::vector<int64_t>;

template <class T>
constexpr Type type_of() {
  if constexpr (std::is_same_v<T, double>) {
    return Type::F64;
  } else if constexpr (std::is_same_v<T, float>) {
    return Type::F32;
  } else if constexpr (std::is_same_v<T, bool>) {
    return Type::Bool;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return Type::U8;
  } else {
    static_assert(std::is_integral_v<T> && std::is_signed_v<T>, "give this tensor its type, such as Type::BF16");
    return sizeof(T) == 1 ? Type::I8 : sizeof(T) == 2 ? Type::I16 : sizeof(T) == 4 ? Type::I32 : Type::I64;
  }
}

// Values in the host's memory, which tpcheck never changes. Copies share them. Arguments that do not fit each other
// throw std::invalid_argument.
class TPCHECK_API Tensor {
 public:
  // Views memory, which must outlive the tensor unless `owner` keeps it. Strides count elements, and may be negative or
  // zero. Without them the tensor is packed and row-major.
  Tensor(const void* data, Type type, Shape shape, Shape strides = {}, std::shared_ptr<const void> owner = nullptr);
  template <class T>
  Tensor(const T* data, Shape shape, Shape strides = {})
      : Tensor(data, type_of<T>(), std::move(shape), std::move(strides)) {}

  // Keeps a vector of values, or of their bits.
  template <class T>
  Tensor(std::vector<T> values, Type type, Shape shape)
      : Tensor(type, std::move(shape), std::make_shared<const std::vector<T>>(std::move(values))) {}
  template <class T>
  Tensor(std::vector<T> values, Shape shape) : Tensor(std::move(values), type_of<T>(), std::move(shape)) {}
  template <class T>
  Tensor(const std::vector<T>& values) : Tensor(values, {static_cast<int64_t>(values.size())}) {}

  Type type() const { return type_; }
  const Shape& shape() const { return shape_; }
  const Shape& strides() const { return strides_; }
  int64_t size() const;  // In elements.
  const void* data() const { return data_; }
  // T has the size of one element.
  template <class T>
  const T* data() const {
    require_bytes(size() * sizeof(T));
    return static_cast<const T*>(data_);
  }

 private:
  template <class T>
  Tensor(Type type, Shape shape, const std::shared_ptr<const std::vector<T>>& values)
      : Tensor(values->data(), type, std::move(shape), {}, values) {
    require_bytes(values->size() * sizeof(T));
  }
  void require_bytes(size_t bytes) const;

  const void* data_;
  Type type_;
  Shape shape_;
  Shape strides_;
  std::shared_ptr<const void> owner_;
};

using Tensors = std::map<std::string, Tensor>;

// "bf16[2, 3]"
TPCHECK_API std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace tpcheck::api
