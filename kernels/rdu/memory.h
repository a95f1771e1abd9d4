#pragma once

#include <map>

#include "kernels/rdu/schedule.h"

namespace tpcheck::rdu {

struct MemoryPlan {
  std::vector<Bytes> peaks;     // The most that each chip holds at once.
  std::map<int, Space> spaces;  // Of the named tensors that have a buffer, by index into `Program::tensors`.
};

// A tensor that declares no space is in HBM while there is room, and otherwise in DRAM. As many units work on a stage
// as there is room for. Throws InputError, which names the tensor, where something does not fit.
MemoryPlan plan_memory(const Schedule& schedule);

}  // namespace tpcheck::rdu
