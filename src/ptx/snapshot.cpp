#include "ptx/snapshot.h"

#include <algorithm>

#include "core/parallel.h"

namespace tpcheck::ptx {
namespace {

constexpr size_t kBytesAtOnce = 1 << 18;

}  // namespace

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
