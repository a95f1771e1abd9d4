#include "program/axes.h"

#include <algorithm>

#include "core/overloaded.h"
#include "program/case.h"

namespace tpcheck {
namespace {

// Which keys a query sees depends on its index under `causal`, and on its head where heads are grouped.
bool depends_on_place(const Program& program, const Node& node, const Shape& small, const Shape& large,
                      const Sizes& far) {
  const auto* attention = std::get_if<op::Attention>(&node.operation);
  if (attention == nullptr) return false;
  if (attention->causal && small.rbegin()[1] != large.rbegin()[1]) return true;
  const auto is_grouped = [&](int operand) {
    const int64_t heads = program.nodes[node.operands[operand]].shape.rbegin()[2].integer(far);
    return heads != 1 && heads != large.rbegin()[2];
  };
  return small.size() > 2 && small.rbegin()[2] != large.rbegin()[2] && (is_grouped(1) || is_grouped(2));
}

// Each axis that grows must be a lane, in the operands and in the result, and no number may change.
bool keeps_repeats(const Program& program, const Node& node, const Sizes& near, const Sizes& far) {
  const auto* dim = std::get_if<op::DimValue>(&node.operation);
  const auto* slice = std::get_if<op::Slice>(&node.operation);
  if ((dim && near[dim->dim] != far[dim->dim]) || (slice && slice->start.integer(near) != slice->start.integer(far)))
    return false;
  const Shape small = shape_at(node.shape, near);
  const Shape large = shape_at(node.shape, far);
  Shape explained = small;
  for (int i = 0; i < std::ssize(node.operands); ++i) {
    const Shape from = shape_at(program.nodes[node.operands[i]].shape, near);
    const Shape from_large = shape_at(program.nodes[node.operands[i]].shape, far);
    const LaneAxes axes = axes_into(node, i, from, small);
    const LaneAxes large_axes = axes_into(node, i, from_large, large);
    for (size_t axis = 0; axis < from.size(); ++axis) {
      if (from[axis] == from_large[axis]) continue;
      if (axes[axis] < 0 || axes[axis] != large_axes[axis]) return false;
      explained[axes[axis]] = from_large[axis];
    }
  }
  return explained == large && !depends_on_place(program, node, small, large, far);
}

// An index that ranges over a whole axis moves by that axis's period, and so picks the same values.
bool gathers_by_period(const Program& program, const Node& node, const Sizes& near, const Sizes& far) {
  const auto* gather = std::get_if<op::Gather>(&node.operation);
  const auto* index = gather ? std::get_if<op::Leaf>(&program.nodes[node.operands[1]].operation) : nullptr;
  if (index == nullptr || !program.tensors[index->tensor].is_chosen()) return false;
  const Range from = value_range(program.tensors[index->tensor], box_of(near));
  const Range to = value_range(program.tensors[index->tensor], box_of(far));
  const int64_t period = program.nodes[node.operands[0]].shape[gather->axis].integer(near);
  return from.lo == 0 && to.lo == 0 && from.hi + 1 == static_cast<double>(period) && to.hi >= from.hi &&
         !is_float(program.nodes[node.operands[1]].type);
}

}  // namespace

LaneAxes axes_into(const Node& node, int operand, const Shape& from, const Shape& to) {
  const int rank = static_cast<int>(from.size());
  LaneAxes axes(rank, -1);
  const auto line_up_but = [&](std::initializer_list<int> mixed) {
    for (int axis = 0; axis < rank; ++axis) {
      const int same = axis + static_cast<int>(to.size()) - rank;
      if (same >= 0 && from[axis] == to[same] && std::ranges::count(mixed, axis) == 0) axes[axis] = same;
    }
  };
  const int last = rank - 1;
  std::visit(Overloaded{
                 [&](const op::Elementwise&) { line_up_but({}); },
                 [&](const op::Convert&) { line_up_but({}); },
                 [&](const op::Gather&) {},
                 [&](const op::Matmul&) { line_up_but({last - operand}); },
                 [&](const op::Attention&) {
                   if (operand < 3) line_up_but({operand == 2 ? last - 1 : last, operand == 0 ? last : last - 1});
                 },
                 [&](const op::Transpose& transpose) {
                   for (int axis = 0; axis < rank; ++axis) axes[transpose.axes[axis]] = axis;
                 },
                 // An axis survives if it keeps its length and the number of elements before it.
                 [&](const op::Reshape&) {
                   const auto before = [](const Shape& shape, int axis) {
                     return element_count({shape.begin(), shape.begin() + axis});
                   };
                   for (int axis = 0; axis < rank; ++axis) {
                     for (int same = 0; same < std::ssize(to); ++same) {
                       if (from[axis] == to[same] && before(from, axis) == before(to, same)) axes[axis] = same;
                     }
                   }
                 },
                 [&](const auto& operation) {
                   if constexpr (requires { operation.axis; }) {
                     line_up_but({operation.axis});
                   } else {
                     line_up_but({last});
                   }
                 },
             },
             node.operation);
  return axes;
}

std::vector<bool> repeating_nodes(const Program& program, const Sizes& near, const Sizes& far) {
  std::vector<bool> repeats;
  for (const Node& node : program.nodes) {
    if (const auto* leaf = std::get_if<op::Leaf>(&node.operation)) {
      const Range from = value_range(program.tensors[leaf->tensor], box_of(near));
      const Range to = value_range(program.tensors[leaf->tensor], box_of(far));
      repeats.push_back(from.lo == to.lo && from.hi == to.hi);
      continue;
    }
    if (gathers_by_period(program, node, near, far)) {
      repeats.push_back(repeats[node.operands[0]]);
      continue;
    }
    // A tile of scales may span several rows.
    const auto* quantize = std::get_if<op::Quantize>(&node.operation);
    const auto* scaled = quantize ? std::get_if<ScaledCodes>(&quantize->encoding) : nullptr;
    const bool mixes_rows = scaled && scaled->rows != 1 && shape_at(node.shape, near) != shape_at(node.shape, far);
    repeats.push_back(std::ranges::all_of(node.operands, [&](NodeId operand) -> bool { return repeats[operand]; }) &&
                      !mixes_rows && keeps_repeats(program, node, near, far));
  }
  return repeats;
}

int64_t folded(int64_t index, const Shape& far, const Shape& near) {
  int64_t result = 0;
  int64_t stride = 1;
  for (size_t axis = far.size(); axis-- > 0; index /= far[axis], stride *= near[axis])
    result += index % far[axis] % near[axis] * stride;
  return result;
}

}  // namespace tpcheck
