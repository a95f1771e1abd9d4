#include "ptx/races/lost_writes.h"

namespace tpcheck::ptx {

void LostWrites::add(uint64_t offset, std::span<const uint8_t> bytes, Stamp stamp, uint8_t origin, Time now) {
  for (const uint8_t byte : bytes) bytes_[offset++] = {stamp, byte, origin};
  latest_ = now;
}

void LostWrites::forget(uint64_t offset, uint32_t size, const std::function<bool(Stamp)>& is_followed) {
  for (auto at = bytes_.lower_bound(offset); at != bytes_.end() && at->first < offset + size;)
    at = is_followed(at->second.stamp) ? bytes_.erase(at) : std::next(at);
}

void LostWrites::spoil(uint64_t offset, uint32_t size, const uint8_t* data, uint8_t* shadow) const {
  for (auto at = bytes_.lower_bound(offset); at != bytes_.end() && at->first < offset + size; ++at) {
    if (data[at->first] != at->second.byte) shadow[at->first] = at->second.origin;
  }
}

void LostWrites::clear() {
  bytes_.clear();
  latest_ = 0;
}

}  // namespace tpcheck::ptx
