#include "kernels/cuda/builtin/row_view.h"

#include <algorithm>
#include <numeric>

#include "core/overloaded.h"
#include "kernels/cuda/builtin/convert.h"
#include "kernels/cuda/builtin/families.h"
#include "kernels/cuda/builtin/quantize.h"

namespace tpcheck::cuda {
namespace {

int last_axis(const Shape& shape) { return static_cast<int>(shape.size()) - 1; }

int64_t count_after(const Shape& shape, int axis) { return element_count({shape.begin() + axis + 1, shape.end()}); }

// The axis of `shape` that has the view's lines.
std::optional<int> axis_after_reshape(const RowView& view, const Shape& shape) {
  for (int axis = last_axis(shape); axis >= 0; --axis) {
    if (shape[axis] == view.length() && count_after(shape, axis) == count_after(view.shape, view.axis)) return axis;
  }
  return std::nullopt;
}

bool keeps_order_of_lines(const RowView& view, std::vector<int> axes) {
  std::erase_if(axes, [&](int axis) { return axis == view.axis || view.shape[axis] == 1; });
  return std::ranges::is_sorted(axes);
}

bool swaps_last_axes(const Operation& operation) {
  const auto* transpose = std::get_if<op::Transpose>(&operation);
  if (transpose == nullptr || transpose->axes.size() < 2) return false;
  std::vector<int> axes = transpose->axes;
  std::swap(axes.end()[-2], axes.back());
  return std::ranges::is_sorted(axes);
}

bool picks_matrices(const Program& program, const Node& node) {
  const auto* gather = std::get_if<op::Gather>(&node.operation);
  return gather != nullptr && gather->axis + 2 < std::ssize(program.nodes[node.operands[0]].shape);
}

Value table_of(Step& step, const RowView& view) {
  if (view.table) return *view.table;
  std::vector<int32_t> rows(view.lines());
  std::iota(rows.begin(), rows.end(), 0);
  const auto bytes = std::as_bytes(std::span(rows));
  return step.constant(Tensor(Scalar::I32, view.line_shape(), {bytes.begin(), bytes.end()}));
}

}  // namespace

RowView RowView::of(const Value& stored) { return {stored, stored.shape, last_axis(stored.shape)}; }

const int32_t* RowView::table_at(Addresses addresses) const {
  return table ? table->pointer<int32_t>(addresses) : nullptr;
}

Shape RowView::line_shape() const {
  Shape lines = shape;
  lines[axis] = 1;
  return lines;
}

std::optional<RowView> rearranged(Step& step, const Operation& operation, const RowView& operand,
                                  const std::function<Value(Step&)>& rearrange) {
  using Axis = std::optional<int>;
  bool reorders = true;
  const auto unless_along = [&](int axis) { return axis == operand.axis ? Axis() : operand.axis; };
  const Axis axis =
      std::visit(Overloaded{
                     [&](const op::Reshape&) {
                       reorders = false;
                       return axis_after_reshape(operand, step.shape);
                     },
                     [&](const op::Transpose& transpose) {
                       reorders = !keeps_order_of_lines(operand, transpose.axes);
                       return Axis(std::ranges::find(transpose.axes, operand.axis) - transpose.axes.begin());
                     },
                     [&](const op::Slice& slice) { return unless_along(slice.axis); },
                     [&](const op::Repeat& repeat) { return unless_along(repeat.axis); },
                     [&](const op::Gather& gather) {
                       const int added = last_axis(step.shape) - last_axis(operand.shape);
                       return gather.axis < operand.axis ? Axis(operand.axis + added) : unless_along(gather.axis);
                     },
                     [](const auto&) { return Axis(); },
                 },
                 operation);
  if (!axis) return std::nullopt;

  RowView view = operand;
  view.shape = step.shape;
  view.axis = *axis;
  if (reorders) {
    Step on_table = step;
    on_table.type = Scalar::I32;
    on_table.shape = view.line_shape();
    on_table.operands = {table_of(step, operand)};
    view.table = rearrange(on_table);
  } else if (view.table) {
    view.table->shape = view.line_shape();
  }
  return view;
}

Value packed_lines(Step& step, const RowView& view) {
  if (view.encoding()) return dequantize(step, view);
  Value rows = view.stored;
  rows.shape = {element_count(rows.shape) / view.length(), view.length()};
  if (!view.table) return rows;
  Step picking = step;
  picking.shape = {view.lines(), view.length()};
  picking.operands = {rows, *view.table};
  return schedule(picking, op::Gather{0});
}

Value packed(Step& step, const RowView& view) {
  const Value lines = packed_lines(step, view);
  if (count_after(view.shape, view.axis) == 1) return {lines.buffer, lines.type, view.shape};

  View from = view_of({lines.buffer, lines.type, view.line_shape()});
  for (int64_t& stride : from.strides) stride *= view.length();
  from.strides[view.axis] = 1;
  Value result = step.allocate(lines.type, view.shape);
  copy(step, view.shape, view_of(result), from);
  return result;
}

std::vector<bool> views_for_products(const Program& program) {
  std::vector<bool> is_read(program.nodes.size());
  std::vector<bool> is_needed(program.nodes.size());
  std::vector<bool> result(program.nodes.size());
  for (const int subject : program.subjects()) is_needed[program.tensors[subject].node] = true;
  for (size_t id = result.size(); id-- > 0;) {
    const Node& node = program.nodes[id];
    result[id] = is_read[id] && !is_needed[id] && (swaps_last_axes(node.operation) || picks_matrices(program, node));
    const size_t viewed = std::holds_alternative<op::Matmul>(node.operation) ? 2 : result[id] ? 1 : 0;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      is_read[node.operands[i]] = true;
      if (i >= viewed) is_needed[node.operands[i]] = true;
    }
  }
  return result;
}

std::optional<RowView> NodeValue::lines_along(int axis) const {
  if (view_) return view_->axis == axis ? view_ : std::nullopt;
  if (count_after(packed_.shape, axis) > 1) return std::nullopt;
  RowView view = RowView::of(packed_);
  view.axis = axis;
  return view;
}

const Value& NodeValue::packed() {
  if (pack_) packed_ = std::exchange(pack_, nullptr)(*view_);
  return packed_;
}

}  // namespace tpcheck::cuda
