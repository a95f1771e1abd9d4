#pragma once

#include <map>

#include "device/job.h"
#include "program/program.h"

namespace tpcheck::cuda {

// The job that runs one case, and where it leaves each node.
struct Schedule {
  struct Placement {
    BufferId buffer = 0;
    Shape shape;
  };

  Job job;
  std::map<NodeId, Placement> nodes;
};

}  // namespace tpcheck::cuda
