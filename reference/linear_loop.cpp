#include "reference/linear_loop.h"

#include "reference/elementwise.h"
#include "reference/reduce.h"
#include "reference/walk.h"

namespace tpcheck::reference {
namespace {

using F = op::Function;

// The elementwise function that a node's ideal is, if any. A matrix product of one term multiplies.
std::optional<F> function_of(const Node& node) {
  if (const auto* elementwise = std::get_if<op::Elementwise>(&node.operation)) return elementwise->function;
  return std::holds_alternative<op::Matmul>(node.operation) ? std::optional(F::Multiply) : std::nullopt;
}

bool is_linear_in(F function, const std::vector<bool>& operands) {
  if (function == F::Multiply) return operands[0] != operands[1];
  if (function == F::Divide) return !operands[1];
  if (function == F::Where) return !operands[0];
  return function == F::Add || function == F::Subtract || function == F::Negate;
}

Mag largest_of(const Grid<Enclosure>& grid) {
  if (grid.size() == 0) return 0;
  const Enclosure all = hull_of(grid.cells());
  return is_finite(all) ? magnitude(all) : kUnbounded;
}

}  // namespace

LinearLoop::LinearLoop(const Program& program, const TensorDecl& state, const Sizes& sizes)
    : program_(&program),
      sizes_(sizes),
      start_(state.start),
      next_(state.node),
      shape_(shape_of(start_)),
      extents_(extents_of(shape_)) {}

std::optional<LinearLoop> LinearLoop::of(const Program& program, const TensorDecl& state, const Sizes& sizes) {
  LinearLoop loop(program, state, sizes);
  Axes own(loop.shape_.size());
  for (int axis = 0; axis < std::ssize(own); ++axis) own[axis] = loop.shape_[axis] > 1 ? axis : kNoAxis;
  for (const NodeId id : schedule(program, {state.node})) {
    const Node& node = program.nodes[id];
    bool is_inside = id == state.start;
    bool follows_dot = false;
    for (const NodeId operand : node.operands) {
      is_inside |= loop.contains(operand);
      follows_dot |= loop.follows_dot_[operand];
    }
    if (!is_inside) continue;
    const std::optional<Axes> axes = id == state.start ? own : loop.axes_of(id);
    if (!axes || (follows_dot && loop.is_dot(node))) return std::nullopt;
    loop.axes_[id] = *axes;
    loop.follows_dot_[id] = follows_dot || loop.is_dot(node);
  }
  return loop.axis_ != kNoAxis && loop.axes_.at(state.node) == own ? std::optional(loop) : std::nullopt;
}

bool LinearLoop::is_dot(const Node& node) const {
  if (const auto* reduce = std::get_if<op::Reduce>(&node.operation)) return reduce->kind == op::Reduce::Kind::Sum;
  return std::holds_alternative<op::Matmul>(node.operation) && shape_of(node.operands[0]).back() > 1;
}

std::optional<LinearLoop::Axes> LinearLoop::axes_of(NodeId id) {
  const Node& node = program_->nodes[id];
  std::vector<bool> inside;
  inside.reserve(node.operands.size());
  for (const NodeId operand : node.operands) inside.push_back(contains(operand));
  const std::optional<F> function = function_of(node);
  if (function && !is_linear_in(*function, inside)) return std::nullopt;
  if (is_dot(node)) return axes_after_dot(id);
  if (function) return merged_axes(id);
  if (is_rounding(node.operation)) return axes_.at(node.operands[0]);

  const Shape shape = shape_of(id);
  Axes axes(shape.size(), kNoAxis);
  if (const auto* transpose = std::get_if<op::Transpose>(&node.operation)) {
    for (size_t i = 0; i < axes.size(); ++i) axes[i] = axes_.at(node.operands[0])[transpose->axes[i]];
    return axes;
  }
  if (!std::holds_alternative<op::Reshape>(node.operation)) return std::nullopt;
  // Only axes of length 1 may come and go.
  Axes from = axes_.at(node.operands[0]);
  std::erase(from, kNoAxis);
  for (size_t i = 0, taken = 0; i < axes.size(); ++i) {
    if (shape[i] == 1) continue;
    if (taken == from.size() || shape_[from[taken]] != shape[i]) return std::nullopt;
    axes[i] = from[taken++];
  }
  return axes;
}

// The operands must agree. A new axis spreads a dot product along the row again.
std::optional<LinearLoop::Axes> LinearLoop::merged_axes(NodeId id) const {
  const Shape shape = shape_of(id);
  Axes axes(shape.size(), kNoAxis);
  for (const NodeId operand : program_->nodes[id].operands) {
    if (!contains(operand)) continue;
    const Axes& own = axes_.at(operand);
    for (size_t back = 1; back <= own.size(); ++back) {
      const int given = own[own.size() - back];
      int& axis = axes[axes.size() - back];
      if (given != kNoAxis && axis != kNoAxis && axis != given) return std::nullopt;
      axis = std::max(axis, given);
    }
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    if (shape[i] == 1) continue;
    if (axes[i] == kNoAxis) axes[i] = axis_;
    if (axes[i] == kNoAxis || shape_[axes[i]] != shape[i]) return std::nullopt;
  }
  const auto is_repeated = [&](int axis) { return axis != kNoAxis && std::count(axes.begin(), axes.end(), axis) > 1; };
  return std::any_of(axes.begin(), axes.end(), is_repeated) ? std::nullopt : std::optional(axes);
}

// One dot product for each row, all along the same axis.
std::optional<LinearLoop::Axes> LinearLoop::axes_after_dot(NodeId id) {
  const Node& node = program_->nodes[id];
  const Shape shape = shape_of(id);
  const int side = contains(node.operands[0]) ? 0 : 1;
  Axes axes = axes_.at(node.operands[side]);
  axes.insert(axes.begin(), shape.size() - axes.size(), kNoAxis);
  const auto* reduce = std::get_if<op::Reduce>(&node.operation);
  const int along = std::exchange(axes[reduce ? reduce->axis : axes.size() - 1 - side], kNoAxis);
  if (along == kNoAxis || (axis_ != kNoAxis && axis_ != along)) return std::nullopt;
  axis_ = along;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i] == kNoAxis && shape[i] > 1) return std::nullopt;
  }
  return axes;
}

// The grid's axes line up with the last of `axes`.
Grid<Enclosure> LinearLoop::in_state_axes(const Grid<Enclosure>& grid, const Axes& axes) const {
  const Shape own_strides = broadcast_strides(grid.shape(), grid.shape());
  Shape shape(shape_.size(), 1);
  Shape strides(shape_.size(), 0);
  for (int i = 0; i < grid.rank(); ++i) {
    if (grid.shape()[i] == 1) continue;
    const int axis = axes[axes.size() - grid.rank() + i];
    shape[axis] = grid.shape()[i];
    strides[axis] = own_strides[i];
  }
  return strided(grid, 0, strides, extents_, shape);
}

// The function is linear in the operands inside the loop, so it acts on each of their coefficients as on their values.
LinearLoop::Change LinearLoop::through_elementwise(NodeId id, F function,
                                                   const std::vector<Grid<Enclosure>>& operands) const {
  const std::vector<NodeId>& sources = program_->nodes[id].operands;
  const Grid<Enclosure> zero = Grid<Enclosure>::uniform(extents_, point(0));
  const auto apply = [&](const auto& coefficient_of) {
    std::array<Grid<Enclosure>, 3> x = {zero, zero, zero};
    bool is_zero = true;
    for (size_t i = 0; i < sources.size(); ++i) {
      if (contains(sources[i])) {
        const Grid<Enclosure> coefficient = coefficient_of(changes_.at(sources[i]));
        if (coefficient.size() > 0) x[i] = coefficient;
        is_zero &= coefficient.size() == 0;
      } else if (function == F::Multiply || function == F::Divide || (function == F::Where && i == 0)) {
        x[i] = in_state_axes(operands[i], axes_.at(id));
      }
    }
    const auto one = [&](const Enclosure& a, const Enclosure& b, const Enclosure& c) {
      if (function == F::Where) return choice(a, b, c);
      if (function == F::Multiply || function == F::Divide) return function == F::Divide ? a / b : a * b;
      return function == F::Add ? a + b : function == F::Subtract ? a - b : -a;
    };
    return is_zero ? Grid<Enclosure>() : map_cells(extents_, one, x[0], x[1], x[2]);
  };
  Change change = {apply([](const Change& from) { return from.scale; })};
  for (const auto& entry : weights_) {
    const Grid<Enclosure> spread = apply([&](const Change& from) {
      const auto found = from.spreads.find(entry.first);
      return found == from.spreads.end() ? Grid<Enclosure>() : found->second;
    });
    if (spread.size() > 0) change.spreads[entry.first] = spread;
  }
  return change;
}

void LinearLoop::follow(NodeId id, const std::vector<Grid<Enclosure>>& operands) {
  const Node& node = program_->nodes[id];
  const Grid<Enclosure> one = Grid<Enclosure>::uniform(extents_, point(1));
  if (id == start_) {
    changes_[id] = {one};
  } else if (is_dot(node)) {
    const int side = contains(node.operands[0]) ? 0 : 1;
    weights_[id] = changes_.at(node.operands[side]).scale;
    if (operands.size() == 2) {
      Axes axes = axes_.at(id);
      axes[axes.size() - 2 + side] = axis_;
      weights_[id] = map_cells(extents_, std::multiplies<>(), weights_[id], in_state_axes(operands[1 - side], axes));
    }
    changes_[id] = {{}, {{id, one}}};
  } else if (const std::optional<F> function = function_of(node)) {
    changes_[id] = through_elementwise(id, *function, operands);
  } else {
    changes_[id] = changes_.at(node.operands[0]);
  }
}

Mag LinearLoop::largest_norm(const Grid<Enclosure>& rows) const {
  const auto squares = [&](const Row<double>& row) {
    return Row<double>{sum<double>(each(square<double>, row), rows.copies(axis_))};
  };
  return sqrt(largest_of(map_rows(extents_, axis_, 1, squares, rows)));
}

Mag LinearLoop::reach(NodeId node) const {
  const Change& change = changes_.at(node);
  Mag sum = largest_of(change.scale);
  for (const auto& [dot, spread] : change.spreads) sum += largest_of(spread) * largest_norm(weights_.at(dot));
  return sum;
}

// The largest 2-norm of M = I + u w^T over the rows. With p = u . w and q = |u|^2 |w|^2, M^T M - I has rank 2, trace
// t = 2p + q and the product of eigenvalues p^2 - q <= 0. So its largest is t / 2 + sqrt(t^2 / 4 + q - p^2) >= 0.
Mag LinearLoop::norm_beside_identity(const Grid<Enclosure>& u, const Grid<Enclosure>& w) const {
  const Shape shape = broadcast(u.shape(), w.shape());
  const Extent copies = shape[axis_] == 1 ? extents_[axis_] : Extent{1, 1};
  const auto squared_norm = [&](const Row<double>& x, const Row<double>& y) {
    const auto total = [&](const Row<double>& terms) { return sum<double>(terms, copies); };
    const Enclosure p = total(each(std::multiplies<>(), x, y));
    const Enclosure q = total(each(square<double>, x)) * total(each(square<double>, y));
    const Enclosure half = p + q * point(0.5);
    return Row<double>{point(1) + half + sqrt(maximum(square(half) + q - square(p), point(0)))};
  };
  return sqrt(largest_of(map_rows(extents_, axis_, 1, squared_norm, expanded(u, shape), expanded(w, shape))));
}

// diag(d) + u w^T is (I + u (w / d)^T) diag(d), and also diag(d) (I + (u / d) w^T). Further terms add their norms.
Mag LinearLoop::gain() const {
  const Change& change = changes_.at(next_);
  const Mag scale = largest_of(change.scale);
  Mag sum = scale;
  bool is_first = change.scale.size() > 0;
  for (const auto& [dot, u] : change.spreads) {
    const Grid<Enclosure>& w = weights_.at(dot);
    sum += largest_norm(u) * largest_norm(w);
    if (!std::exchange(is_first, false)) continue;
    const auto over_scale = [&](const auto& x) { return map_cells(extents_, std::divides<>(), x, change.scale); };
    Mag factor = norm_beside_identity(u, over_scale(w));
    if (change.scale.shape()[axis_] > 1) factor = min(factor, norm_beside_identity(over_scale(u), w));
    if (factor.bounded()) sum = min(sum, scale * factor);
  }
  return sum;
}

}  // namespace tpcheck::reference
