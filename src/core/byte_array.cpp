#include "core/byte_array.h"

#include <atomic>
#include <cstring>

#include "core/memory.h"
#include "core/parallel.h"

namespace tpcheck {
namespace {

constexpr int64_t kBytesPerTask = 1 << 18;

}  // namespace

template <class Fill>
void ByteArray::make(size_t size, Fill fill) {
  if (size == 0) return;
  memory_ = std::make_unique_for_overwrite<uint8_t[]>(size);
  size_ = size;
  prefer_huge_pages(data(), size);
  parallel_for(static_cast<int64_t>(size), kBytesPerTask, fill);
}

ByteArray::ByteArray(size_t size, uint8_t value) {
  make(size, [&](int64_t first, int64_t end) { std::memset(data() + first, value, end - first); });
}

ByteArray::ByteArray(std::span<const std::byte> contents) {
  make(contents.size(),
       [&](int64_t first, int64_t end) { std::memcpy(data() + first, &contents[first], end - first); });
}

bool holds_only(std::span<const uint8_t> bytes, uint8_t value) {
  std::atomic<bool> differs = false;
  parallel_for(std::ssize(bytes), kBytesPerTask, [&](int64_t begin, int64_t end) {
    // All bytes equal the first exactly when they equal themselves shifted by one.
    const uint8_t* const first = &bytes[begin];
    if (!differs && (*first != value || std::memcmp(first, first + 1, end - begin - 1) != 0)) differs = true;
  });
  return !differs;
}

}  // namespace tpcheck
