#include "ptx/races/lost_writes.h"

#include <algorithm>

namespace tpcheck::ptx {

void LostWrites::add(uint64_t offset, std::span<const uint8_t> bytes, Stamp stamp) {
  for (const uint8_t byte : bytes) bytes_[offset++] = {stamp, byte};
  latest_ = std::max(latest_, stamp.time());
}

void LostWrites::forget(uint64_t offset, uint32_t size, const std::function<bool(Stamp)>& is_followed) {
  for (auto at = bytes_.lower_bound(offset); at != bytes_.end() && at->first < offset + size;)
    at = is_followed(at->second.stamp) ? bytes_.erase(at) : std::next(at);
}

std::optional<Stamp> LostWrites::rival(uint64_t offset, uint32_t size, const uint8_t* values) const {
  for (auto at = bytes_.lower_bound(offset); at != bytes_.end() && at->first < offset + size; ++at) {
    if (values == nullptr || values[at->first - offset] != at->second.byte) return at->second.stamp;
  }
  return std::nullopt;
}

void LostWrites::clear() {
  bytes_.clear();
  latest_ = 0;
}

}  // namespace tpcheck::ptx
