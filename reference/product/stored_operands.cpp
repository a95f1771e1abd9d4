#include "reference/product/stored_operands.h"

#include "core/arithmetic.h"
#include "reference/evaluate.h"
#include "reference/product/enclosed.h"
#include "reference/product/grid_factor.h"
#include "reference/walk.h"

namespace tpcheck::reference {
namespace {

TensorView transposed(const TensorView& view, const op::Transpose& transpose) {
  const auto permuted = [&](const Shape& own) { return each([&](int axis) { return own[axis]; }, transpose.axes); };
  return {view.tensor, permuted(view.shape), permuted(view.strides)};
}

// Each matrix of the product reads its operand again for every so many lines of the other.
int64_t readings_of(const Shape& operand, Side side, const Shape& product) {
  constexpr int64_t kUsualTile = 256;
  const auto matrices = [](const Shape& shape) { return element_count({shape.begin(), shape.end() - 2}); };
  return matrices(product) / matrices(operand) * count_parts(product[term_axis(product, side)], kUsualTile);
}

// The part of an operand that a window of the product reads.
TensorView part_for(const Window& window, TensorView view, Side side) {
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (axis == term_axis(view.shape, side) || view.shape[axis] == 1) continue;
    const size_t of_window = axis + window.shape.size() - view.shape.size();
    view.first += window.first[of_window] * view.strides[axis];
    view.shape[axis] = window.shape[of_window];
  }
  return view;
}

}  // namespace

StoredOperands::StoredOperands(const Program& program, const Case& input, const std::vector<NodeId>& roots) {
  const std::vector<NodeId> order = schedule(program, roots);
  std::multiset<NodeId> uses(roots.begin(), roots.end());
  for (const NodeId id : order) uses.insert(program.nodes[id].operands.begin(), program.nodes[id].operands.end());
  std::map<NodeId, TensorView> views;
  for (const NodeId id : order) {
    const Node& node = program.nodes[id];
    const auto has_view = [&](NodeId operand) { return views.contains(operand) && uses.count(operand) == 1; };
    if (const auto* leaf = std::get_if<op::Leaf>(&node.operation)) {
      const Tensor& tensor = ideal_leaf(input, leaf->tensor);
      views[id] = {&tensor, tensor.shape(), broadcast_strides(tensor.shape(), tensor.shape())};
    } else if (const auto* transpose = std::get_if<op::Transpose>(&node.operation)) {
      if (has_view(node.operands[0])) views[id] = transposed(views.at(node.operands[0]), *transpose);
    } else if (std::holds_alternative<op::Convert>(node.operation)) {
      if (has_view(node.operands[0])) views[id] = views.at(node.operands[0]);
    } else if (std::holds_alternative<op::Matmul>(node.operation)) {
      // Intervals give a single term more closely.
      if (shape_at(program.nodes[node.operands[0]].shape, input.sizes).back() == 1) continue;
      for (const Side side : {Side::Left, Side::Right}) {
        NodeId operand = node.operands[side == Side::Left ? 0 : 1];
        if (!has_view(operand)) continue;
        const TensorView& view = views.at(operand);
        if (!suits_factor(view, readings_of(view.shape, side, shape_at(node.shape, input.sizes)))) continue;
        views_[operand] = view;
        nodes_.insert(operand);
        while (!program.nodes[operand].operands.empty()) nodes_.insert(operand = program.nodes[operand].operands[0]);
      }
    }
  }
}

Grid<Enclosure> StoredOperands::product(const Node& node, const std::map<NodeId, Grid<Enclosure>>& grids,
                                        const Window& window) const {
  const auto factor = [&](NodeId id, Side side) {
    if (has(id)) return factor_of(part_for(window, views_.at(id), side), side);
    const Grid<Enclosure>& grid = grids.at(id);
    return factor_of(with_terms(grid, side, grid.extents()[term_axis(grid.shape(), side)].hi), side);
  };
  return enclosed_product(*factor(node.operands[0], Side::Left), *factor(node.operands[1], Side::Right),
                          extents_of(window.shape));
}

}  // namespace tpcheck::reference
