#include "ptx/footprint.h"

#include <algorithm>

namespace tpcheck::ptx {

void mark(ByteMarks& marks, int64_t base, const Row& offsets, Lanes lanes, uint32_t size, bool writes) {
  uint64_t* const words = writes ? marks.written.data() : marks.read.data();
  const uint64_t bytes = (uint64_t{1} << size) - 1;
  // Neighbouring lanes mostly mark the same word, which is then stored once.
  uint64_t word = 0;
  uint64_t bits = 0;
  for_each_lane(lanes, [&](int lane) {
    const uint64_t offset = base + offsets[lane];
    if (offset / 64 != word) {
      words[word] |= bits;
      word = offset / 64;
      bits = 0;
    }
    bits |= bytes << (offset % 64);
  });
  words[word] |= bits;
}

void mark_run(ByteMarks& marks, uint64_t first, uint32_t bytes, bool writes) {
  uint64_t* const words = writes ? marks.written.data() : marks.read.data();
  for (const uint64_t end = first + bytes; first < end; first = (first / 64 + 1) * 64)
    words[first / 64] |= UINT64_MAX >> (64 - std::min<uint64_t>(end - first, 64)) << first % 64;
}

Footprint::Footprint(std::span<Region> buffers, std::span<Region* const> written) {
  for (Region* region : written) marks_.emplace_back(region, region->size);
  for (Region& region : buffers) {
    if (region.trace && !region.written) marks_.emplace_back(&region, region.size);
  }
}

ByteMarks& Footprint::marks_of(const Region& region) {
  return std::find_if(marks_.begin(), marks_.end(), [&](const auto& each) { return each.first == &region; })->second;
}

void Footprint::note_read(Region& region) {
  if (std::find(newly_read_.begin(), newly_read_.end(), &region) == newly_read_.end()) newly_read_.push_back(&region);
}

bool Footprint::merge(const Footprint& other) {
  for (Region* region : other.newly_read_) note_read(*region);
  for (size_t i = 0; i < marks_.size(); ++i) {
    if (!marks_[i].second.merge(other.marks_[i].second)) return false;
  }
  return true;
}

void Footprint::commit(GlobalMemory& memory) const {
  for (Region* region : newly_read_) memory.note_read(*region);
  for (const auto& [region, marks] : marks_) {
    if (region->trace) region->trace->merge(marks);
  }
}

}  // namespace tpcheck::ptx
