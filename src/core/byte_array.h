#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

namespace tpcheck {

// An array of bytes that is filled, and so faulted in, on all threads if it is large.
class ByteArray {
 public:
  ByteArray() = default;
  ByteArray(size_t size, uint8_t value);
  explicit ByteArray(std::span<const std::byte> contents);
  ByteArray(ByteArray&& other) noexcept : memory_(std::move(other.memory_)), size_(std::exchange(other.size_, 0)) {}
  ByteArray& operator=(ByteArray&& other) noexcept {
    memory_ = std::move(other.memory_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }

  uint8_t* data() const { return memory_.get(); }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  uint8_t* begin() const { return data(); }
  uint8_t* end() const { return data() + size_; }
  std::span<const std::byte> view() const { return std::as_bytes(std::span(data(), size_)); }

 private:
  template <class Fill>
  void make(size_t size, Fill fill);

  std::unique_ptr<uint8_t[]> memory_;
  size_t size_ = 0;
};

// Whether every byte is `value`. Large spans are read on all threads.
bool holds_only(std::span<const uint8_t> bytes, uint8_t value);

}  // namespace tpcheck
