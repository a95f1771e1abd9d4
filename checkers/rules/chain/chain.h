#pragma once

#include <set>
#include <vector>

#include "checkers/rules/plan.h"

namespace tpcheck::rules {

// Whether a node is Elementwise or a Convert.
bool is_pointwise(const Node& node);

// The nodes that `node` reaches through pointwise operations alone, and itself, in ascending order.
std::set<NodeId> pointwise_reach(const Program& program, NodeId node);

// The pointwise operations that end in one node, as a scalar formula. Each element of that node depends on just one
// element of each source. The chain's places number its sources and then its links, so the last is the node itself.
struct Chain {
  // Where `readers_agree`, the repeats of an expression share one place.
  Chain(const Plan& plan, NodeId node);

  struct Link {
    NodeId id = 0;
    std::vector<size_t> operands;  // Earlier places.
  };

  std::vector<NodeId> sources;  // Leaves, literals, and the results of any other operation.
  std::vector<Link> links;
  // Whether all readers of a node see one value, and equal operands give equal results. The built-in kernels leave each
  // node in memory, but for those inside a call of the library. A user's kernel may round for one reader alone.
  bool readers_agree = false;

  size_t places() const { return sources.size() + links.size(); }
};

// Whether a link needs a library function, which makes it several times dearer to evaluate.
bool is_transcendental(const Node& node);

}  // namespace tpcheck::rules
