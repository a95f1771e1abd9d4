#include "ptx/sparse_memory.h"

#include "ptx/memory.h"

namespace tpcheck::ptx {

uint32_t SparseMemory::place(uint64_t offset) {
  if (offset / kPage != latest_.first) {
    const auto [entry, is_new] = places_.try_emplace(offset / kPage, pages_.size());
    if (is_new) {
      pages_.resize(pages_.size() + kPage);
      if (!fill_) shadow_.resize(pages_.size(), kNeverWritten);
      if (fill_) fill_(offset / kPage * kPage, std::span(pages_).last(kPage));
    }
    latest_ = *entry;
  }
  return latest_.second + offset % kPage;
}

void SparseMemory::note_write(uint64_t offset, uint32_t size) {
  if (written_.empty() || written_.back().end != offset || written_.back().block != block_)
    written_.push_back({offset, offset, block_});
  written_.back().end += size;
}

}  // namespace tpcheck::ptx
