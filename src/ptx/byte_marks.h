#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tpcheck::ptx {

// The bytes of a buffer that were read, and those that were written: a bit for each.
struct ByteMarks {
  ByteMarks() = default;
  explicit ByteMarks(size_t bytes) : read(bytes / 64 + 1), written(read.size()) {}

  // Adds those of the same buffer. Returns false if either has written a byte that the other has touched.
  bool merge(const ByteMarks& other) {
    uint64_t clashes = 0;
    for (size_t word = 0; word < read.size(); ++word) {
      clashes |= (written[word] & (other.read[word] | other.written[word])) | (read[word] & other.written[word]);
      read[word] |= other.read[word];
      written[word] |= other.written[word];
    }
    return clashes == 0;
  }

  // Whether any of the `count` bytes from `first` on is marked.
  static bool any(const std::vector<uint64_t>& marks, size_t first, size_t count) {
    for (size_t byte = first; byte < first + count; ++byte) {
      if ((marks[byte / 64] >> byte % 64 & 1) != 0) return true;
    }
    return false;
  }

  std::vector<uint64_t> read;
  std::vector<uint64_t> written;
};

}  // namespace tpcheck::ptx
