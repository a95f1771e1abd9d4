#include "reference/evaluate.h"

#include "core/overloaded.h"
#include "data/for_each_value.h"
#include "numeric/enclosure_rows.h"
#include "reference/attention.h"
#include "reference/elementwise.h"
#include "reference/layout.h"
#include "reference/matmul.h"
#include "reference/normalize.h"
#include "reference/rope.h"
#include "reference/walk.h"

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
  Grid<Enclosure> result(extents, common_shape(operands));
  const op::Function function = std::get<op::Elementwise>(node.operation).function;
  for_each_chunk(operands, result.shape(), [&](int64_t begin, const Chunks& chunks) {
    if (function == op::Function::Add) return add_each(chunks[0], chunks[1], &result[begin]);
    if (function == op::Function::Subtract) return subtract_each(chunks[0], chunks[1], &result[begin]);
    if (function == op::Function::Multiply && !is_square(node))
      return multiply_each(chunks[0], chunks[1], &result[begin]);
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

Grid<Enclosure> enclose(const Tensor& tensor) {
  Grid<Enclosure> grid(extents_of(tensor.shape()), tensor.shape());
  parallel_for(grid.size(), kTaskCells, [&](int64_t begin, int64_t end) {
    Enclosure* cells = &grid[0];
    if (tensor.type() != Scalar::I64 && tensor.undefined() == nullptr)
      return for_each_value(tensor, begin, end, [&](int64_t i, double value) { cells[i] = point(value); });
    for (int64_t i = begin; i < end; ++i) grid[i] = enclose(tensor, i);
  });
  return grid;
}

const Tensor& ideal_leaf(const Case& input, int tensor) {
  const auto original = input.ideals.find(tensor);
  return original != input.ideals.end() ? original->second : input.values.at(tensor);
}

Shape common_shape(const std::vector<Grid<Enclosure>>& grids) {
  Shape shape;
  for (const auto& grid : grids) shape = broadcast(shape, grid.shape());
  return shape;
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
  using Result = Grid<Enclosure>;
  const Extents extents = scope.extents(node.shape);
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
          [&](const op::Normalize& operation) {
            const Result& x = operands[0];
            const int axis = x.rank() - 1;
            const auto of_row = [&](const Row<double>& row) {
              return normalize<double>(operation, row, x.copies(axis));
            };
            return map_rows(extents, axis, x.shape()[axis], of_row, x);
          },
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
  const Scope scope = {box_of(input.sizes)};
  return walk<Grid<Enclosure>>(program, nodes, [&](NodeId id, const auto& values) {
    const Node& node = program.nodes[id];
    const auto* leaf = std::get_if<op::Leaf>(&node.operation);
    return leaf ? enclose(ideal_leaf(input, leaf->tensor)) : evaluate(program, node, operands_of(node, values), scope);
  });
}

}  // namespace tpcheck::reference
