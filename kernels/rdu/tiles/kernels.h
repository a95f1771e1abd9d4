#pragma once

#include "kernels/rdu/machine/stage.h"

// The tile kernel of each operation. A Transpose and a Slice need none: they are patterns of loads.
namespace tpcheck::rdu {

void run(Stage& stage, const op::Literal& operation);
void run(Stage& stage, const op::DimValue& operation);
void run(Stage& stage, const op::Iota& operation);
void run(Stage& stage, const op::Convert& operation);
void run(Stage& stage, const op::Quantize& operation);
void run(Stage& stage, const op::Elementwise& operation);
void run(Stage& stage, const op::Reduce& operation);
void run(Stage& stage, const op::Matmul& operation);
void run(Stage& stage, const op::Normalize& operation);
void run(Stage& stage, const op::Attention& operation);
void run(Stage& stage, const op::Rope& operation);
// Copies its operand, in row-major order.
void run(Stage& stage, const op::Reshape& operation);
void run(Stage& stage, const op::Concat& operation);
void run(Stage& stage, const op::Repeat& operation);
void run(Stage& stage, const op::Gather& operation);
void run(Stage& stage, const op::TopK& operation);

// Calls `use.operator()<T>()` with the type of an arithmetic's values.
template <class Use>
void with_values(Scalar arithmetic, const Use& use) {
  if (arithmetic == Scalar::F32) return use.template operator()<float>();
  if (arithmetic == Scalar::F64) return use.template operator()<double>();
  use.template operator()<int64_t>();
}

}  // namespace tpcheck::rdu
