#pragma once

#include <map>
#include <set>

#include "program/case.h"
#include "reference/product/stored_factor.h"
#include "reference/window.h"

namespace tpcheck::reference {

// The operands that products read straight from a case's tensors, on the way to some roots. Such an operand is a leaf,
// perhaps transposed or converted, that nothing else reads.
class StoredOperands {
 public:
  StoredOperands(const Program& program, const Case& input, const std::vector<NodeId>& roots);

  // Whether a node is such an operand, or leads to one. It needs no grid.
  bool has(NodeId id) const { return nodes_.contains(id); }

  // A window of a product that has such an operand. `grids` has the other's window, if it is not one.
  Grid<Enclosure> product(const Node& node, const std::map<NodeId, Grid<Enclosure>>& grids, const Window& window) const;

 private:
  std::set<NodeId> nodes_;
  std::map<NodeId, TensorView> views_;
};

}  // namespace tpcheck::reference
