#include "ptx/snapshot.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "core/parallel.h"

namespace tpcheck::ptx {
namespace {

constexpr size_t kBytesAtOnce = 1 << 18;

}  // namespace

bool holds_only(std::span<const uint8_t> bytes, uint8_t value) {
  std::atomic<bool> differs = false;
  parallel_for(std::ssize(bytes), kBytesAtOnce, [&](int64_t begin, int64_t end) {
    // All bytes equal the first exactly when they equal themselves shifted by one.
    const uint8_t* const first = &bytes[begin];
    if (!differs && (*first != value || std::memcmp(first, first + 1, end - begin - 1) != 0)) differs = true;
  });
  return !differs;
}

Snapshot::Snapshot(std::span<Region* const> regions) {
  const auto add = [&](std::span<uint8_t> bytes, uint8_t blank) {
    for (size_t first = 0; first < bytes.size(); first += kBytesAtOnce)
      pieces_.push_back({bytes.subspan(first, std::min(kBytesAtOnce, bytes.size() - first)), blank});
  };
  for (Region* region : regions) {
    add(region->storage, 0);
    add(region->shadow, kNeverWritten);
  }
  parallel_for(std::ssize(pieces_), 1, [&](int64_t index, int64_t) {
    Piece& piece = pieces_[index];
    if (!holds_only(piece.place, piece.blank)) piece.copy.assign(piece.place.begin(), piece.place.end());
  });
}

void Snapshot::restore() const {
  for (const Piece& piece : pieces_) {
    if (piece.copy.empty()) std::ranges::fill(piece.place, piece.blank);
    std::ranges::copy(piece.copy, piece.place.begin());
  }
}

}  // namespace tpcheck::ptx
