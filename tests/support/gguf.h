#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "numeric/encoding.h"

namespace tpcheck::test {

template <class... Numbers>
std::string bytes_of(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
}

inline std::vector<BlockFormat> block_formats() {
  std::vector<BlockFormat> formats;
  for (uint32_t id = 0; id < 256; ++id) {
    if (const auto format = block_format_with_id(id)) formats.push_back(*format);
  }
  return formats;
}

// Writes GGUF as its specification lays it out, and checks nothing.
class Gguf {
 public:
  static std::string text(const std::string& string) { return bytes_of<uint64_t>(string.size()) + string; }

  Gguf& key(const std::string& name, uint32_t type, const std::string& value) {
    keys_ += text(name) + bytes_of(type) + value;
    ++key_count_;
    return *this;
  }

  Gguf& part(uint16_t number, uint16_t count) {
    return key("split.no", 2, bytes_of(number)).key("split.count", 2, bytes_of(count));
  }

  // The shape is row-major.
  Gguf& tensor(const std::string& name, uint32_t type, const std::vector<int64_t>& shape, const std::string& bytes,
               std::optional<uint64_t> offset = std::nullopt) {
    pad(data_);
    tensors_ += text(name) + bytes_of<uint32_t>(shape.size());
    for (size_t axis = shape.size(); axis-- > 0;) tensors_ += bytes_of(shape[axis]);
    tensors_ += bytes_of(type, offset.value_or(data_.size()));
    data_ += bytes;
    ++tensor_count_;
    return *this;
  }

  std::string bytes() const {
    std::string header = "GGUF" + bytes_of(version, tensor_count_, key_count_) + keys_ + tensors_;
    pad(header);
    return header + data_;
  }

  uint32_t version = 3;
  size_t alignment = 32;

 private:
  void pad(std::string& string) const { string.append((alignment - string.size() % alignment) % alignment, '\0'); }

  uint64_t key_count_ = 0;
  uint64_t tensor_count_ = 0;
  std::string keys_;
  std::string tensors_;
  std::string data_;
};

}  // namespace tpcheck::test
