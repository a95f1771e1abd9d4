#pragma once

#include "ptx/races/history.h"
#include "ptx/warp.h"

namespace tpcheck::ptx {

// Two accesses in no order, of which one writes.
struct Clash {
  Warp& warp;
  const Instruction& instruction;
  const Region& region;
  uint64_t offset;
  Stamp earlier;
  Stamp later;  // The warp's own.
  bool lacks_proxy_fence = false;
};

// Returns the shadow byte for the bytes that the later access reads or writes, if the race only spoils them. Returns
// nothing if it is no race, is waived, or is left to a run in the other order. Otherwise throws its Fault.
std::optional<uint8_t> judge_conflict(const Clash& race);

}  // namespace tpcheck::ptx
