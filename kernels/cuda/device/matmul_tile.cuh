#pragma once

#include "kernels/cuda/device/walk.cuh"

namespace tpcheck::cuda {

// A tile of one product of a batch.
struct ResultTile {
  int64_t row;  // Of its first element.
  int64_t column;
  int64_t result;  // The offsets of the product's matrices.
  int64_t a;
  int64_t b;
};

template <int kRows, int kColumns>
__device__ ResultTile locate_tile(const MatmulArguments& matmul, int64_t index) {
  const auto [row, column, matrix] = locate_tile<kRows, kColumns>(matmul.batch, matmul.m, matmul.n, index);
  return {row, column, matrix.offset[0], matrix.offset[1], matrix.offset[2]};
}

}  // namespace tpcheck::cuda
