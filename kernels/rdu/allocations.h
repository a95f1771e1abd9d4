#pragma once

#include "kernels/rdu/schedule.h"

namespace tpcheck::rdu {

// Memory that something holds from one stage to another. Stages have the numbers of their nodes.
struct Allocation {
  std::string name;
  Location location;
  Placement placement;
  std::vector<int64_t> bytes;  // On each chip.
  NodeId first = 0;
  NodeId last = 0;
  int tensor = -1;  // Its index into `Program::tensors`, if it has one.
};

// Every buffer of one step. A tensor takes whole tiles, or its codes and scales. Throws InputError for one that is on a
// chip that the target lacks.
std::vector<Allocation> allocations_of(const Schedule& schedule);

}  // namespace tpcheck::rdu
