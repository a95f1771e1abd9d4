#pragma once

#include <functional>
#include <optional>

#include "kernels/cuda/builtin/step.h"
#include "program/program.h"

// Values that are read through the rows of another's buffer, so that weights are neither copied nor decoded.
namespace tpcheck::cuda {

// A tensor whose every line along `axis` is a row of a buffer.
struct RowView {
  Value stored;
  Shape shape;
  int axis = 0;
  // The row for each line, as I32 in the `line_shape`. Without it, the lines take the rows in order.
  std::optional<Value> table;

  // All of a buffer.
  static RowView of(const Value& stored);

  const std::optional<Encoding>& encoding() const { return stored.encoding; }
  int64_t length() const { return shape[axis]; }
  // For a kernel: null without a table.
  const int32_t* table_at(Addresses addresses) const;
  int64_t lines() const { return element_count(shape) / length(); }
  // `shape`, with a length of 1 along `axis`.
  Shape line_shape() const;
};

// The step's node, if it only rearranges the lines of its first operand. `rearrange` schedules the node's operation,
// and is given a step whose first operand is the table.
std::optional<RowView> rearranged(Step& step, const Operation& operation, const RowView& operand,
                                  const std::function<Value(Step&)>& rearrange);

// The view's plain values: its lines in order, as a matrix; or all of it, in its own shape.
Value packed_lines(Step& step, const RowView& view);
Value packed(Step& step, const RowView& view);

// For each node, whether it only transposes or picks matrices for products, which need no copy of that.
std::vector<bool> views_for_products(const Program& program);

// What a node's readers get: plain values in a buffer, or a view that is packed when one of them first needs that.
class NodeValue {
 public:
  NodeValue() = default;
  explicit NodeValue(Value plain) : packed_(std::move(plain)) {}
  NodeValue(RowView view, std::function<Value(const RowView&)> pack) : view_(std::move(view)), pack_(std::move(pack)) {}

  const std::optional<RowView>& view() const { return view_; }
  const Value& stored() const { return view_ ? view_->stored : packed_; }
  const Shape& shape() const { return view_ ? view_->shape : packed_.shape; }
  Scalar type() const { return stored().type; }
  // The value as lines along this axis, if it is stored that way.
  std::optional<RowView> lines_along(int axis) const;
  const Value& packed();

 private:
  std::optional<RowView> view_;
  std::function<Value(const RowView&)> pack_;  // Empty once it has run.
  Value packed_;
};

}  // namespace tpcheck::cuda
