#include "kernels/cuda/builtin/convert.h"
#include "kernels/cuda/builtin/families.h"
#include "kernels/cuda/builtin/sums.h"

namespace tpcheck::cuda {
namespace {

// The node's value, from a view over `space`, which has the node's elements in order.
Value packed(Step& step, const Shape& space, const View& from) {
  Value result = step.allocate(step.type, step.shape);
  copy(step, space, view_of({result.buffer, result.type, space}), from);
  return result;
}

// `layout` has the lengths, and no arrays.
Value pick(Step& step, const Value& operand, const Value& indices, const GatherArguments& layout) {
  const Value index = to_native(step, Scalar::I64, indices);
  Value result = step.allocate(operand.type, step.shape);
  step.launch("layout", "gather", shape_for_threads(element_count(step.shape)), [=](Addresses addresses) {
    GatherArguments arguments = layout;
    arguments.result = result.array(addresses);
    arguments.operand = operand.array(addresses);
    arguments.index = index.array(addresses);
    return arguments;
  });
  return result;
}

}  // namespace

Value schedule(Step& step, const op::Iota& /*iota*/) {
  Value result = step.allocate(native_type(Scalar::I64, step.type), step.shape);
  step.launch("layout", "iota", shape_for_threads(step.shape[0]), [result](Addresses addresses) {
    return IotaArguments{result.array(addresses), result.shape[0]};
  });
  return result;
}

Value schedule(Step& step, const op::Transpose& transpose) {
  const View operand = view_of(step.operands[0]);
  View from = operand;
  for (size_t axis = 0; axis < step.shape.size(); ++axis) from.strides[axis] = operand.strides[transpose.axes[axis]];
  return packed(step, step.shape, from);
}

Value schedule(Step& step, const op::Reshape& /*reshape*/) {
  return {step.operands[0].buffer, step.operands[0].type, step.shape};
}

Value schedule(Step& step, const op::Slice& slice, int64_t start) {
  View from = view_of(step.operands[0]);
  int64_t& stride = from.strides[slice.axis];
  from.start = start * stride;
  stride = step.shape[slice.axis] == 1 ? 0 : stride * slice.step;
  return packed(step, step.shape, from);
}

Value schedule(Step& step, const op::Concat& concat) {
  Value result = step.allocate(step.type, step.shape);
  View to = view_of(result);
  for (const Value& part : step.operands) {
    copy(step, part.shape, to, view_of(part));
    to.start += part.shape[concat.axis] * to.strides[concat.axis];
  }
  return result;
}

// A broadcast along a new axis, just inside the repeated one.
Value schedule(Step& step, const op::Repeat& repeat) {
  Value operand = step.operands[0];
  Shape space = operand.shape;
  space.insert(space.begin() + repeat.axis + 1, step.shape[repeat.axis] / operand.shape[repeat.axis]);
  operand.shape.insert(operand.shape.begin() + repeat.axis + 1, 1);
  return packed(step, space, view_of(operand, space));
}

Value schedule(Step& step, const op::Gather& gather) {
  const Shape& shape = step.operands[0].shape;
  const auto axis = shape.begin() + gather.axis;
  return pick(step, step.operands[0], step.operands[1],
              {.outer = element_count({shape.begin(), axis}),
               .length = *axis,
               .picks = element_count(step.operands[1].shape),
               .inner = element_count({axis + 1, shape.end()})});
}

Value schedule(Step& step, const op::TopK& top) {
  const Value& operand = step.operands[0];
  const int64_t count = step.shape.back();
  const Scalar arithmetic = exact_arithmetic(operand.type);
  Value indices = step.allocate(Scalar::I32, step.shape);
  const HostLines rows(step, indices, to_native(step, arithmetic, operand), static_cast<int>(step.shape.size()) - 1,
                       {});
  step.launch("layout", kernel_name("top_indices", arithmetic), rows.launch_shape(),
              [rows, count](Addresses addresses) {
                return TopKArguments{rows.along(addresses), count};
              });
  if (top.indices) return indices;
  return pick(step, operand, indices,
              {.outer = element_count(step.shape) / count,
               .length = operand.shape.back(),
               .picks = count,
               .inner = 1,
               .index_stride = count});
}

}  // namespace tpcheck::cuda
