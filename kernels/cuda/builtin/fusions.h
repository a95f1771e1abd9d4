#pragma once

#include <map>
#include <vector>

#include "program/program.h"

namespace tpcheck::cuda {

// A call of the standard library that one kernel runs.
struct Fusion {
  const LibraryCall* call = nullptr;
  // The node that gets each result, or -1. It is the rounding of the next memory where nothing else needs that memory.
  std::vector<NodeId> results;
  Scalar kept = Scalar::F32;  // The type of that node.
};

struct Fusions {
  explicit Fusions(const Program& program);

  std::map<NodeId, Fusion> at;  // By the first node that gets a result.
  std::vector<bool> covered;    // For each node, whether it needs no calls of its own.
};

// Whether one kernel runs a call that the node is part of.
bool is_fused(const Program& program, NodeId node);

}  // namespace tpcheck::cuda
