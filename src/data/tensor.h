#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "numeric/encoding.h"
#include "numeric/format.h"

namespace tpcheck {

using Shape = std::vector<int64_t>;

int64_t element_count(const Shape& shape);
// Row-major coordinates of a flat index.
Shape coordinates(const Shape& shape, int64_t index);
// "[2, 3]"
std::string to_string(const Shape& shape);

// Writes the low `width` bytes of `bits`. A copy of constant size is one instruction, where any other is a call.
inline void store_bits(std::byte* at, int width, uint64_t bits) {
  switch (width) {
    case 1: std::memcpy(at, &bits, 1); break;
    case 2: std::memcpy(at, &bits, 2); break;
    case 4: std::memcpy(at, &bits, 4); break;
    default: std::memcpy(at, &bits, 8);
  }
}

struct Encoded;

// Packed row-major values in their stored type. Immutable; copies share the bytes.
class Tensor {
 public:
  Tensor() = default;
  Tensor(Scalar type, Shape shape, std::vector<std::byte> bytes);
  // Views `bytes`, which `owner` keeps alive.
  Tensor(Scalar type, Shape shape, std::span<const std::byte> bytes, std::shared_ptr<const void> owner);

  // `values`, each rounded to nearest.
  static Tensor rounded(Scalar type, Shape shape, std::span<const double> values);

  Scalar type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return static_cast<int64_t>(bytes_.size()) / format_of(type_).bytes; }
  std::span<const std::byte> bytes() const { return bytes_; }

  uint64_t bits(int64_t index) const {
    const std::byte* at = bytes_.data() + index * format_of(type_).bytes;
    switch (format_of(type_).bytes) {
      case 1: return load<uint8_t>(at);
      case 2: return load<uint16_t>(at);
      case 4: return load<uint32_t>(at);
      default: return load<uint64_t>(at);
    }
  }
  // Exact, except for an i64 beyond 2^53.
  double value(int64_t index) const { return decode(bits(index), type_); }

  // The same bytes with another shape of the same size. Only the same shape keeps `encoded` and `undefined`.
  Tensor reshaped(Shape shape) const {
    return shape == shape_ ? *this : Tensor(type_, std::move(shape), bytes_, owner_);
  }

  // The codes and scales that these values were decoded from, or null.
  const Encoded* encoded() const { return encoded_.get(); }
  Tensor decoded_from(Encoded source) const;
  Tensor without_encoding() const { return {type_, shape_, bytes_, owner_}; }
  // Null, or for each element whether its bits are arbitrary, and stand for no value.
  const std::vector<bool>* undefined() const { return undefined_.get(); }
  Tensor undefined_at(std::vector<bool> elements) const;
  // What a buffer or a file holds: the encoded bytes if there are any, else these values.
  const Tensor& in_memory() const;

 private:
  template <class Word>
  static Word load(const std::byte* at) {
    Word word;
    std::memcpy(&word, at, sizeof word);
    return word;
  }

  Scalar type_ = Scalar::F32;
  Shape shape_ = {0};
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
  std::shared_ptr<const Encoded> encoded_;
  std::shared_ptr<const std::vector<bool>> undefined_;
};

struct Encoded {
  Encoding encoding;
  Tensor bytes;  // U8, in the `byte_shape`.
};

}  // namespace tpcheck
