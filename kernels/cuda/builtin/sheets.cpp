#include "kernels/cuda/builtin/sheets.h"

#include <algorithm>
#include <array>

#include "kernels/cuda/builtin/kernel_choice.h"
#include "kernels/cuda/device/sheet_arguments.h"

namespace tpcheck::cuda {
namespace {

constexpr int64_t kWarpElements = int64_t{kSheetRows} * kSheetColumns;

bool has_whole_groups(const View& view) {
  const auto is_aligned = [](int64_t elements) { return elements % kGroup == 0; };
  return view.strides.back() == 0 || (view.strides.back() == 1 && is_aligned(view.start) &&
                                      std::all_of(view.strides.begin(), view.strides.end() - 1, is_aligned));
}

// The outermost axis that can be cut into the rows of sheets.
std::optional<size_t> axis_of_rows(const Shape& space) {
  if (space.back() % kGroup != 0) return std::nullopt;
  for (size_t axis = 0; axis < space.size(); ++axis) {
    if (space[axis] % (axis + 1 < space.size() ? kSheetRows : kSheetRows * kGroup) == 0) return axis;
  }
  return std::nullopt;
}

}  // namespace

bool map_by_sheets(Step& step, const Shape& space, const std::vector<View>& views, op::Function function) {
  using enum op::Function;
  const auto fits = [](const View& view) { return SheetTypes::has(view.of.type) && has_whole_groups(view); };
  if (views.size() > 2 && function != Add && function != Subtract && function != Multiply) return false;
  if (element_count(space) < kWarpElements || !std::ranges::all_of(views, fits)) return false;
  const std::optional<size_t> axis = axis_of_rows(space);
  if (!axis) return false;

  Shape first_rows = space;
  first_rows[*axis] /= kSheetRows;
  const HostWalk walk(step, first_rows, views);
  step.launch("sheets", "map_sheets", shape_for_threads(walk.places(kGroup)), [=](Addresses addresses) {
    SheetMapArguments arguments = {walk.map(addresses, views)};
    arguments.map.function = function;
    for (size_t i = 0; i < views.size(); ++i) arguments.pitch[i] = first_rows[*axis] * views[i].strides[*axis];
    return arguments;
  });
  return true;
}

Value vector_product(Step& step, const Value& matrix, const std::optional<Value>& vector, bool from_right) {
  Value result = step.allocate(Scalar::F32, step.shape);
  const Shape batch_shape(step.shape.begin(), step.shape.end() - 2);
  const HostWalk batch(step, batch_shape,
                       {view_of(result), view_of(matrix, step.shape), view_of(vector.value_or(result), step.shape)});
  const int64_t rows = matrix.shape.end()[-2];
  const int64_t columns = matrix.shape.back();
  // With a block for each warp, a few thousand rows reach every multiprocessor.
  const ptx::LaunchShape shape =
      from_right ? shape_for_blocks(element_count(batch_shape) * count_parts(rows, kSheetRows), kWarp)
                 : shape_for_blocks(element_count(batch_shape) * count_parts(columns, kSheetColumns), kBlockThreads);
  step.launch("sheets", from_right ? "matrix_by_vector" : "vector_by_matrix", shape, [=](Addresses addresses) {
    return VectorProductArguments{.batch = batch.walk(addresses),
                                  .result = result.array(addresses),
                                  .matrix = matrix.array(addresses),
                                  .vector = vector ? vector->array(addresses) : Array{},
                                  .rows = rows,
                                  .columns = columns};
  });
  return result;
}

std::optional<Value> row_sums(Step& step, const op::Reduce& reduce) {
  const Value& operand = step.operands[0];
  const Shape& shape = operand.shape;
  const bool has_rows = shape.size() >= 2 && reduce.axis + 1 == std::ssize(shape);
  if (!has_rows || !sums_by_sheets(reduce, operand.type, shape.end()[-2], shape.back())) return std::nullopt;
  return vector_product(step, operand, std::nullopt, true);
}

Value summed_in_bands(Step& step, const op::Reduce& reduce, Value operand) {
  const int64_t count = element_count({operand.shape.begin(), operand.shape.begin() + reduce.axis});
  const int64_t columns = element_count({operand.shape.begin() + reduce.axis + 1, operand.shape.end()});
  const bool adds = reduce.kind == op::Reduce::Kind::Sum || reduce.kind == op::Reduce::Kind::Mean;
  if (!adds || reduce.accumulation.acc != Rounding{Scalar::F32} || !SheetTypes::has(operand.type) || columns < kWarp ||
      !teamwork(reduce.accumulation, operand.shape[reduce.axis], columns).pairwise)
    return operand;

  while (operand.shape[reduce.axis] >= kBandRows / 2) {
    Shape shape = operand.shape;
    const int64_t rows = shape[reduce.axis];
    shape[reduce.axis] = count_parts(rows, kBandRows);
    const Value sums = step.allocate(Scalar::F32, shape);
    const int64_t warps = count * shape[reduce.axis] * count_parts(columns, kSheetColumns);
    step.launch("sheets", "band_sums", shape_for_threads(warps * kWarp), [=](Addresses addresses) {
      return BandSumArguments{sums.array(addresses), operand.array(addresses), count, rows, columns};
    });
    operand = sums;
  }
  return operand;
}

}  // namespace tpcheck::cuda
