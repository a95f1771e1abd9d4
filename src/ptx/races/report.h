#pragma once

#include "ptx/races/history.h"
#include "ptx/warp.h"

namespace tpcheck::ptx {

struct Race {
  const Warp& warp;
  const Instruction& instruction;
  const Region& region;
  uint64_t offset;
  Stamp earlier;
  Stamp later;  // The warp's own.
  bool lacks_proxy_fence = false;
};

// Throws its Fault, unless it is waived at either line or comes of an earlier fault.
void report_race(const Race& race);

}  // namespace tpcheck::ptx
