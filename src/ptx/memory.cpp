#include "ptx/memory.h"

#include <algorithm>
#include <utility>

namespace tpcheck::ptx {

Region::Region(std::string name, uint64_t address, size_t size, Shadow state)
    : name(std::move(name)),
      address(address),
      size(size),
      writable(true),
      storage(size, 0),
      shadow(state == kDefined ? 0 : size, state) {
  data = storage.data();
}

std::string Region::tensor() const {
  const uint64_t window = address >> kWindowBits;
  return window >= kFirstBufferWindow && window < kFirstVariableWindow ? name : "";
}

void Region::forget() {
  if (!has_gaps) return std::fill(shadow.begin(), shadow.end(), kNeverWritten);
  for (uint8_t& state : shadow) state = state == kGap ? kGap : kNeverWritten;
}

void GlobalMemory::undo() {
  for (Saved& each : std::exchange(saved, {})) {
    Region& region = *each.region;
    region.provisional = each.provisional;
    std::ranges::copy(each.storage, region.data);
    if (each.storage.empty()) region.forget();
    std::ranges::copy(each.shadow, region.shadow.begin());
  }
  for (Region* region : std::exchange(touched, {})) {
    region->read = region->written = false;
    if (region->trace) region->trace.emplace(region->size);
  }
}

void GlobalMemory::note_read(Region& region) {
  if (!region.read && !region.written && &region != &parameters) touched.push_back(&region);
  region.read = true;
}

void GlobalMemory::note_write(Region& region) {
  if (!region.read && !region.written) touched.push_back(&region);
  region.written = true;
  const bool is_blank = !region.shadow.empty() && holds_only(region.shadow, kNeverWritten);
  saved.push_back(
      is_blank ? Saved{&region, {}, {}, false}
               : Saved{&region, ByteArray(region.storage.view()), ByteArray(region.shadow.view()), region.provisional});
  if (std::exchange(region.provisional, false)) region.forget();
}

}  // namespace tpcheck::ptx
