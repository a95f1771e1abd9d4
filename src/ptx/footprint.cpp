#include "ptx/footprint.h"

#include <algorithm>

namespace tpcheck::ptx {

Footprint::Footprint(std::span<Region* const> regions) {
  for (const Region* region : regions) {
    const size_t words = region->size / 64 + 1;
    marks_.push_back({region, std::vector<uint64_t>(words), std::vector<uint64_t>(words)});
  }
}

void Footprint::record(const Region& region, int64_t base, const Row& offsets, Lanes lanes, uint32_t size,
                       bool writes) {
  Marks& marks = *std::find_if(marks_.begin(), marks_.end(), [&](const Marks& each) { return each.region == &region; });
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

void Footprint::note_read(Region& region) {
  if (std::find(newly_read_.begin(), newly_read_.end(), &region) == newly_read_.end()) newly_read_.push_back(&region);
}

bool Footprint::merge(const Footprint& other) {
  for (Region* region : other.newly_read_) note_read(*region);
  uint64_t clashes = 0;
  for (size_t i = 0; i < marks_.size(); ++i) {
    Marks& ours = marks_[i];
    const Marks& theirs = other.marks_[i];
    for (size_t word = 0; word < ours.read.size(); ++word) {
      clashes |=
          (ours.written[word] & (theirs.read[word] | theirs.written[word])) | (ours.read[word] & theirs.written[word]);
      ours.read[word] |= theirs.read[word];
      ours.written[word] |= theirs.written[word];
    }
  }
  return clashes == 0;
}

}  // namespace tpcheck::ptx
