#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

namespace tpcheck::ptx {

// The bytes of a buffer that is too large to hold. Only the pages that are touched exist.
class SparseMemory {
 public:
  // Gives the first contents of the bytes from an offset on. It may be asked for some past the buffer's end.
  using Filler = std::function<void(uint64_t offset, std::span<std::byte> bytes)>;

  // Neighbouring bytes that one block wrote.
  struct Written {
    uint64_t begin = 0;
    uint64_t end = 0;
    uint64_t block = 0;
  };

  // Without `fill`, its bytes start undefined.
  explicit SparseMemory(Filler fill) : fill_(std::move(fill)) {}

  // The place in `data` of an aligned access of at most 16 bytes, which may move `data`.
  uint32_t place(uint64_t offset);
  uint8_t* data() { return reinterpret_cast<uint8_t*>(pages_.data()); }
  // At the same places. Null where all is defined.
  uint8_t* shadow() { return fill_ ? nullptr : shadow_.data(); }
  bool is_full() const { return pages_.size() >= kMostBytes; }

  void begin_block(uint64_t index) { block_ = index; }
  void note_write(uint64_t offset, uint32_t size);
  const std::vector<Written>& written() const { return written_; }

  // Of an access that fell outside.
  int64_t stray_offset = 0;

 private:
  static constexpr uint64_t kPage = 256;
  static constexpr size_t kMostBytes = size_t{1} << 27;

  Filler fill_;
  std::vector<std::byte> pages_;
  std::vector<uint8_t> shadow_;
  std::unordered_map<uint64_t, uint32_t> places_;  // By the number of the page.
  std::pair<uint64_t, uint32_t> latest_ = {UINT64_MAX, 0};
  uint64_t block_ = 0;
  std::vector<Written> written_;
};

}  // namespace tpcheck::ptx
