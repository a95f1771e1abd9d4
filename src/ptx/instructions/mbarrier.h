#pragma once

#include "ptx/instructions/access.h"

namespace tpcheck::ptx {

// The barrier at an address in the shared memory of the cluster, for one lane.
Mbarrier& mbarrier_at(Warp& warp, const Instruction& instruction, uint32_t address, int lane);

// An asynchronous operation that the warp has just made, as the barrier's agent, completes with so many bytes.
void complete_bytes(Warp& warp, Mbarrier& barrier, uint32_t bytes);

}  // namespace tpcheck::ptx
