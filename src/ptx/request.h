#pragma once

#include <optional>

#include "ptx/warp.h"

namespace tpcheck::ptx {

// What the lanes of a warp ask of memory.
struct Request {
  const Row& low;
  const Row& high;
  int64_t offset;
  Space space;
  uint32_t size;  // At most 16 bytes.
  uint32_t alignment;
  bool writes;
  std::optional<Agent> agent;        // Of an asynchronous operation.
  bool through_async_proxy = false;  // It is the copy engine's or the tensor cores'.
  bool is_duplicate = false;         // Another warp makes the same read, as the same agent.

  uint64_t address(int lane) const { return (uint64_t{high[lane]} << 32 | low[lane]) + offset; }
  // Field by field. A copy of the whole would wait for the stores of its parts.
  Request copy() const {
    return {low, high, offset, space, size, alignment, writes, agent, through_async_proxy, is_duplicate};
  }
};

// Those of the lanes that fall in one region, with their bounds and alignment checked.
struct Access {
  Row offsets;     // From `data` and `shadow`.
  Region* region;  // Null for local memory.
  uint8_t* data;
  uint8_t* shadow;  // Null where all is defined.
  Lanes lanes;
  bool in_step;  // Each lies where it would if all 32 followed each other.
  bool is_open;  // It is in step, and the places of all 32 exist, where no other thread of the host can write.
  bool may_race;

  bool is_contiguous() const { return in_step && lanes == kAllLanes; }
  // Where lane 0 would then lie.
  int64_t origin(uint32_t size) const {
    return int64_t{offsets[first_lane(lanes)]} - int64_t{first_lane(lanes)} * size;
  }

  bool is_global() const { return region != nullptr && region->is_global(); }
  bool holds_undefined() const { return region == nullptr || region->holds_undefined; }
};

}  // namespace tpcheck::ptx
