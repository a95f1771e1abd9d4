#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "numeric/enclosure.h"
#include "program/program.h"

namespace tpcheck {

// What the error rules proved of every element of a node, at every size.
struct NodeFacts {
  Enclosure computed;  // Holds every value that the plan permits.
  double error = 0;    // Bounds the distance from the ideal: 0 only if exact, infinite if that may be undefined.
};

using FactsOf = std::function<NodeFacts(NodeId)>;

// Takes each query as a whole SMT-LIB script, with a few words on what it asks. May be empty.
using QuerySink = std::function<void(const std::string& label, const std::string& script)>;

struct SolverAnswer {
  bool proved = false;
  std::string reason;  // Why not, for the user.
  // Inputs worth replaying: for some of the tensors that vary, by index, one value for all their elements.
  std::vector<std::map<int, double>> candidates;
  std::optional<Sizes> sizes;  // The least at which a sum may not be exact.
};

}  // namespace tpcheck
