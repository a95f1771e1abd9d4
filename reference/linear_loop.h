#pragma once

#include <map>
#include <optional>
#include <vector>

#include "numeric/interval.h"
#include "numeric/mag.h"
#include "reference/scope.h"

namespace tpcheck::reference {

// The nodes from a state to its next value, where they act on each row e of the state as e -> d e + u (w . e) plus
// something that does not depend on it. The delta rule does so, with d = alpha, w = alpha k and u = -beta k. Intervals
// would grow by |d| + |u| |w| a step there, although the map shrinks every row's 2-norm. This class bounds that norm.
class LinearLoop {
 public:
  // Nothing if the loop has another form, or takes no dot product, so that intervals lose nothing.
  static std::optional<LinearLoop> of(const Program& program, const TensorDecl& state, const Sizes& sizes);

  // The axis along which rows run.
  int axis() const { return axis_; }
  bool contains(NodeId node) const { return axes_.contains(node); }

  // Call once a step for each node of the loop, in order. `operands` must enclose those outside the loop.
  void follow(NodeId node, const std::vector<Grid<Enclosure>>& operands);
  // If no row of the state moves by more than 1 in the 2-norm: how far an element of the node moves, and how far a row
  // of the next state does.
  Mag reach(NodeId node) const;
  Mag gain() const;

 private:
  static constexpr int kNoAxis = -1;
  // For each axis of a node, the state's axis that it runs along. One of length 1 has none.
  using Axes = std::vector<int>;

  // How a node changes with a row e: by scale * e, and by each spread times the dot product of e with the weights of
  // that node. All are in the state's axes. A grid without cells is zero.
  struct Change {
    Grid<Enclosure> scale;
    std::map<NodeId, Grid<Enclosure>> spreads;
  };

  LinearLoop(const Program& program, const TensorDecl& state, const Sizes& sizes);

  Shape shape_of(NodeId node) const { return shape_at(program_->nodes[node].shape, sizes_); }
  bool is_dot(const Node& node) const;
  std::optional<Axes> axes_of(NodeId node);
  std::optional<Axes> merged_axes(NodeId node) const;
  std::optional<Axes> axes_after_dot(NodeId node);
  Grid<Enclosure> in_state_axes(const Grid<Enclosure>& grid, const Axes& axes) const;
  Change through_elementwise(NodeId node, op::Function function, const std::vector<Grid<Enclosure>>& operands) const;
  Mag largest_norm(const Grid<Enclosure>& rows) const;
  Mag norm_beside_identity(const Grid<Enclosure>& u, const Grid<Enclosure>& w) const;

  const Program* program_;
  Sizes sizes_;
  NodeId start_;
  NodeId next_;
  Shape shape_;
  Extents extents_;
  int axis_ = kNoAxis;
  std::map<NodeId, Axes> axes_;
  std::map<NodeId, bool> follows_dot_;
  std::map<NodeId, Change> changes_;
  std::map<NodeId, Grid<Enclosure>> weights_;
};

}  // namespace tpcheck::reference
