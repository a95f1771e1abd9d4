#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/finding.h"
#include "program/case.h"

namespace tpcheck {

struct RunResult {
  // What the kernels left in memory. The built-in kernels give every node that is not a Leaf, in `Node::type`. A
  // user's give the nodes of the outputs, and of the computed tensors that a launch took, in their declared types.
  // Empty if there are findings.
  std::map<NodeId, Tensor> values;
  std::vector<Finding> findings;
  std::set<std::string> choices;  // The kinds of choice that PTX left open and the executor made.
};

// Somewhere that one program runs.
class Target {
 public:
  virtual ~Target() = default;

  // Safe to call from several threads. A missing device or instruction is an `Unsupported` finding.
  // Throws InputError for a launch that these sizes make impossible.
  virtual RunResult run(const Case& input) const = 0;
};

}  // namespace tpcheck
