#include "reference/evaluate.h"

#include "core/overloaded.h"
#include "reference/attention.h"
#include "reference/elementwise.h"
#include "reference/in_windows.h"
#include "reference/layout.h"
#include "reference/matmul.h"
#include "reference/normalize.h"
#include "reference/plain_functions.h"
#include "reference/rope.h"
#include "reference/tensor_doubles.h"

namespace tpcheck::reference {
namespace {

Grid<Enclosure> iota(const Extents& extents, const Scope& scope) {
  const Extent length = extents[0];
  if (!length.fixed() || !scope.admits({length.hi})) {
    return Grid<Enclosure>::uniform(extents, enclose<double>(Extent{0, length.hi - 1}));
  }
  Grid<Enclosure> result(extents, {length.hi});
  for (int64_t i = 0; i < length.hi; ++i) result[i] = point(static_cast<double>(i));
  return result;
}

Grid<Enclosure> apply(const Node& node, const std::vector<Grid<Enclosure>>& operands, const Extents& extents) {
  Shape shape;
  for (const auto& grid : operands) shape = broadcast(shape, grid.shape());
  Grid<Enclosure> result(extents, shape);
  for_each_chunk(operands, result.shape(), [&](int64_t begin, const Chunks& chunks) {
    if (result.cells().size() >= kShortestVectorRow) return elementwise_each(node, chunks, &result[begin]);
    const Row<double> values = elementwise<double>(node, chunks);
    std::copy(values.begin(), values.end(), &result[begin]);
  });
  return result;
}

Grid<Enclosure> top(const op::TopK& operation, const Grid<Enclosure>& x, const Extents& extents) {
  const int axis = x.rank() - 1;
  const Extent count = extents[axis];
  if (x.copies(axis).hi == 1 && count.fixed()) {
    const auto of_row = [&](const Row<double>& row) { return top_k<double>(row, count.hi, operation.indices); };
    return map_rows(extents, axis, count.hi, of_row, x);
  }
  const Enclosure any_index = enclose<double>(Extent{0, x.extents()[axis].hi - 1});
  const auto of_any = [&](const Enclosure& value) {
    return operation.indices ? with_specials(any_index, value.specials & kNotANumber) : value;
  };
  return map_cells(extents, of_any, collapsed(x, axis));
}

}  // namespace

Grid<Enclosure> enclose(const Tensor& tensor) { return enclose(tensor, Window::whole(tensor.shape())); }

Grid<Enclosure> enclose(const Tensor& tensor, const Window& window) {
  Grid<Enclosure> grid(extents_of(window.shape), window.shape);
  parallel_for(grid.size(), kTaskCells, [&](int64_t begin, int64_t end) {
    window.for_each_run(tensor.shape(), begin, end, [&](int64_t cell, int64_t element, int64_t count) {
      if (!decodes_to_doubles(tensor)) {
        for (int64_t i = 0; i < count; ++i) grid[cell + i] = enclose(tensor, element + i);
        return;
      }
      std::array<double, kLongestRun> buffer;
      const std::span values = std::span(buffer).first(count);
      decode_run(tensor, element, values);
      point_each(values, &grid[cell]);
    });
  });
  return grid;
}

const Tensor& ideal_leaf(const Case& input, int tensor) {
  const auto original = input.ideals.find(tensor);
  return original != input.ideals.end() ? original->second : input.values.at(tensor);
}

void for_each_chunk(const std::vector<Grid<Enclosure>>& grids, const Shape& shape,
                    const std::function<void(int64_t, const Chunks&)>& body) {
  parallel_for(element_count(shape), kTaskCells, [&](int64_t first, int64_t last) {
    std::array<Row<double>, 3> buffers;
    for (int64_t begin = first; begin < last; begin += kChunk) {
      Chunks chunks;
      for (size_t i = 0; i < grids.size(); ++i) {
        chunks[i] = read_chunk(grids[i], shape, begin, std::min(kChunk, last - begin), buffers[i]);
      }
      body(begin, chunks);
    }
  });
}

Grid<Enclosure> evaluate(const Program& program, const Node& node, const std::vector<Grid<Enclosure>>& operands,
                         const Scope& scope) {
  return evaluate(program, node, operands, scope, scope.extents(node.shape));
}

Grid<Enclosure> evaluate(const Program& program, const Node& node, const std::vector<Grid<Enclosure>>& operands,
                         const Scope& scope, const Extents& extents) {
  using Result = Grid<Enclosure>;
  return std::visit(
      Overloaded{
          [](const op::Leaf&) -> Result { TPCHECK_UNREACHABLE(); },
          [&](const op::Literal& literal) { return Result::uniform(extents, enclose<double>(literal.value)); },
          [&](const op::DimValue& value) { return Result::uniform(extents, enclose<double>(scope.box[value.dim])); },
          [&](const op::Iota&) { return iota(extents, scope); },
          [&](const op::Convert&) { return operands[0]; },
          [&](const op::Quantize&) { return operands[0]; },
          [&](const op::Attention&) { return attention(program, node, operands, scope); },
          [&](const op::Rope& operation) { return rope(operation, operands[0], operands[1], extents, scope); },
          [&](const op::Elementwise&) { return apply(node, operands, extents); },
          [&](const op::Reduce& operation) {
            const Result& x = operands[0];
            const bool scans = operation.kind == op::Reduce::Kind::CumulativeSum;
            const auto of_row = [&](const Row<double>& row) {
              return reduce<double>(operation.kind, row, x.copies(operation.axis));
            };
            return map_rows(extents, operation.axis, scans ? x.shape()[operation.axis] : 1, of_row, x);
          },
          [&](const op::Matmul&) { return matmul(operands[0], operands[1], extents); },
          [&](const op::Normalize& operation) { return normalize_rows(operation, operands[0], extents); },
          [&](const op::Gather& operation) {
            return gather(operation, operands[0], operands[1], nothing(kNotANumber), extents, scope);
          },
          [&](const op::TopK& operation) { return top(operation, operands[0], extents); },
          [&](const Rearrangement auto& operation) { return rearrange(operation, operands, extents, scope); },
      },
      node.operation);
}

std::map<NodeId, Grid<Enclosure>> evaluate(const Program& program, const Case& input,
                                           const std::vector<NodeId>& nodes) {
  return evaluate_in_tiles(program, input, nodes, nullptr);
}

}  // namespace tpcheck::reference
