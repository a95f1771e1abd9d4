#pragma once

#include <array>
#include <cstdint>

#include "numeric/tensor_core.h"

// Kernels multiply one tile's A by several Bs in a row, so what depends on A alone can be kept.
namespace tpcheck {

// What is derived from an operand of `Lines` rows or columns. It starts as all zeros.
template <int Lines>
struct OperandExponents {
  alignas(64) std::array<uint32_t, TensorTile::kMaxDepth / 2 * Lines> pairs;
  int block;       // Of the unit that it was derived for. Set it to 0 when the operand changes.
  int used_lines;  // Any after these are all zeros.
  bool is_moderate;
};

// The same as without `of_a`.
void tensor_core_multiply(const TensorCore& unit, TensorTile& tile, OperandExponents<TensorTile::kRows>& of_a);

}  // namespace tpcheck
