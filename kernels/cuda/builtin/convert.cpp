#include "kernels/cuda/builtin/convert.h"

#include <fmt/core.h>

#include <optional>

#include "kernels/cuda/builtin/families.h"
#include "kernels/cuda/builtin/sheets.h"

namespace tpcheck::cuda {
namespace {

const char* conversion_kernel(const Rounding& rounding, Scalar from) {
  const Scalar to = rounding.type;
  if (!is_float(from) && !is_float(to)) return "round_integer";
  if (from == Scalar::I64) return "round_i64_to_float";
  const bool by_hardware = (to == Scalar::F16 || to == Scalar::BF16) && rounding == Rounding{to};
  return holds(Scalar::F32, from) && (by_hardware || changes_nothing(rounding, from)) ? "convert_f32" : "round_real";
}

void convert(Step& step, const Shape& space, const View& to, const View& from, const Rounding& rounding) {
  if (rounding == Rounding{rounding.type} && map_by_sheets(step, space, {to, from})) return;
  launch_map(step, "convert", conversion_kernel(rounding, from.of.type), space, {to, from},
             {.rounder = step.rounder(rounding)});
}

Value rounded(Step& step, const Value& value, const Rounding& rounding) {
  if (rounding.type == value.type && changes_nothing(rounding, value.type)) return value;
  Value result = step.allocate(rounding.type, value.shape);
  convert(step, value.shape, view_of(result), view_of(value), rounding);
  return result;
}

// An axis along which the view is contiguous, for long enough to fill half of a warp.
std::optional<size_t> contiguous_axis(const Shape& space, const View& view) {
  for (size_t axis = 0; axis < space.size(); ++axis) {
    if (view.strides[axis] == 1 && space[axis] >= kWarp / 2) return axis;
  }
  return std::nullopt;
}

void transpose(Step& step, const Shape& space, const View& to, const View& from, size_t row_axis, size_t column_axis) {
  const int64_t rows = space[row_axis];
  const int64_t columns = space[column_axis];
  Shape batch = space;
  batch[row_axis] = batch[column_axis] = 1;
  const HostWalk walk(step, batch, {to, from});
  const int64_t tiles = element_count(batch) * count_parts(rows, kWarp) * count_parts(columns, kWarp);
  step.launch("layout", "transpose", shape_for_blocks(tiles, kBlockThreads), [=](Addresses addresses) {
    return TransposeArguments{.batch = walk.walk(addresses),
                              .result = to.of.array(addresses, to.start),
                              .operand = from.of.array(addresses, from.start),
                              .rows = rows,
                              .columns = columns,
                              .result_pitch = to.strides[column_axis],
                              .operand_pitch = from.strides[row_axis]};
  });
}

}  // namespace

void launch_map(Step& step, std::string_view family, std::string kernel, const Shape& space,
                const std::vector<View>& views, const MapArguments& options) {
  const HostWalk walk(step, space, views);
  step.launch(family, std::move(kernel), shape_for_threads(walk.places(kGroup)),
              [=](Addresses addresses) { return walk.map(addresses, views, options); });
}

void copy(Step& step, const Shape& space, const View& to, const View& from) {
  const std::optional<size_t> written = contiguous_axis(space, to);
  const std::optional<size_t> read = contiguous_axis(space, from);
  if (to.of.type != from.of.type) {
    convert(step, space, to, from, {to.of.type});
  } else if (written && read && *written != *read) {
    transpose(step, space, to, from, *written, *read);
  } else {
    launch_map(step, "layout", "copy_strided", space, {to, from});
  }
}

Value cast(Step& step, const Value& value, Scalar type) { return rounded(step, value, {type}); }

Scalar native_type(Scalar arithmetic, Scalar type) {
  const bool native = arithmetic == Scalar::F32   ? NativeTypes<float>::has(type)
                      : arithmetic == Scalar::F64 ? NativeTypes<double>::has(type)
                                                  : NativeTypes<int64_t>::has(type);
  return native ? type : arithmetic;
}

Value to_native(Step& step, Scalar arithmetic, const Value& value) {
  return cast(step, value, native_type(arithmetic, value.type));
}

std::string kernel_name(std::string_view name, Scalar arithmetic) {
  return fmt::format("{}_{}", name, name_of(arithmetic));
}

Value schedule(Step& step, const op::Convert& convert) { return rounded(step, step.operands[0], convert.rounding); }

}  // namespace tpcheck::cuda
