#pragma once

#include <vector>

#include "program/program.h"

namespace tpcheck::rules {

// Whether a node is Elementwise or a Convert.
bool is_pointwise(const Node& node);

// The pointwise operations that end in one node, as a scalar formula. Each element of that node depends on just one
// element of each source. The chain's places number its sources and then its links, so the last is the node itself.
struct Chain {
  Chain(const Program& program, NodeId node);

  struct Link {
    NodeId id = 0;
    std::vector<size_t> operands;  // Earlier places.
  };

  std::vector<NodeId> sources;  // Leaves, literals, and the results of any other operation.
  std::vector<Link> links;

  size_t places() const { return sources.size() + links.size(); }
};

// Whether a link needs a library function, which makes it several times dearer to evaluate.
bool is_transcendental(const Node& node);

}  // namespace tpcheck::rules
