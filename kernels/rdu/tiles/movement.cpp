// Kernels that move values without changing them, and those that make constants and indices.
#include "device/arithmetic.h"
#include "kernels/rdu/tiles/kernels.h"

namespace tpcheck::rdu {
namespace {

void copy(Stage& stage, const View& from, const Sink& to) {
  with_values(exact_arithmetic(to.type), [&]<class T>() {
    stage.for_each_tile(from.layout.area(), [&](Unit& unit) {
      return [&, tile = unit.tile<T>()](const Window& window) mutable {
        load(from, window, tile);
        store(tile, window, to);
      };
    });
  });
}

void fill(Stage& stage, const Tensor& value) { copy(stage, {&value, value.type()}, stage.result()); }

}  // namespace

void run(Stage& stage, const op::Literal& operation) { fill(stage, literal(operation.value, stage.type)); }

void run(Stage& stage, const op::DimValue& operation) { fill(stage, scalar(stage.type, stage.sizes[operation.dim])); }

void run(Stage& stage, const op::Iota&) {
  const Sink result = stage.result();
  stage.for_each_tile(result.layout.area(), [&](Unit& unit) {
    return [&, tile = unit.tile<int64_t>()](const Window& window) mutable {
      for (int column = 0; column < window.columns; ++column) tile[0][column] = window.column + column;
      store(tile, window, result);
    };
  });
}

void run(Stage& stage, const op::Reshape&) {
  const View& from = stage.operands[0];
  copy(stage, from, stage.result().with(Layout::packed({from.layout.shape.data(), from.layout.shape.size()})));
}

void run(Stage& stage, const op::Concat& operation) {
  const Sink result = stage.result();
  int64_t first = 0;
  for (const View& part : stage.operands) {
    const int64_t length = part.layout.shape[operation.axis];
    copy(stage, part, result.with(result.layout.sliced(operation.axis, first, length)));
    first += length;
  }
}

// The copies are a new axis, along which the operand does not move.
void run(Stage& stage, const op::Repeat& operation) {
  Layout from = stage.operands[0].layout;
  const int after = operation.axis + 1;
  from.shape.insert(from.shape.begin() + after, stage.shape[operation.axis] / from.shape[operation.axis]);
  from.strides.insert(from.strides.begin() + after, 0);
  copy(stage, stage.operands[0].with(from),
       stage.result().with(Layout::packed({from.shape.data(), from.shape.size()})));
}

// The operand does not move along the axes of the index, nor the index along any other.
void run(Stage& stage, const op::Gather& operation) {
  const Layout& operand = stage.operands[0].layout;
  const Layout& index = stage.operands[1].layout;
  const Sink result = stage.result();
  View source = stage.operands[0].with({result.layout.shape, Axes(stage.shape.size(), 0), operand.start});
  View picks = stage.operands[1].with({result.layout.shape, Axes(stage.shape.size(), 0), index.start});
  std::copy_n(operand.strides.begin(), operation.axis, source.layout.strides.begin());
  std::copy_backward(operand.strides.begin() + operation.axis + 1, operand.strides.end(), source.layout.strides.end());
  std::ranges::copy(index.strides, picks.layout.strides.begin() + operation.axis);
  with_values(exact_arithmetic(stage.type), [&]<class T>() {
    stage.for_each_tile(result.layout.area(), [&](Unit& unit) {
      return [&, indices = unit.tile<int64_t>(), tile = unit.tile<T>()](const Window& window) mutable {
        load(picks, window, indices);
        load_indirect(source, window, indices, operand.strides[operation.axis], operand.shape[operation.axis], tile);
        store(tile, window, result);
      };
    });
  });
}

}  // namespace tpcheck::rdu
