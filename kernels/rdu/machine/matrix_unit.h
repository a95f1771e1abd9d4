#pragma once

#include "kernels/rdu/machine/unit.h"

// Products of tiles: `sums` += `a` `b`, with k ascending. The width of each tile is a multiple of 16.
namespace tpcheck::rdu {

enum class Multiplier {
  Matrix,  // Of bf16 values. It rounds each product to f32, and then each sum.
  Vector,  // Of f32 values. It fuses each product with its sum.
};

void multiply_add(Multiplier multiplier, const Tile<float>& a, const Tile<float>& b, Tile<float>& sums);
// Of int8 values, on the matrix unit. The sums wrap.
void multiply_add(const Tile<int32_t>& a, const Tile<int32_t>& b, Tile<int32_t>& sums);

}  // namespace tpcheck::rdu
