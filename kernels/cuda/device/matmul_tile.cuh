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

// The index-th tile of `rows` x `columns` elements.
__device__ inline ResultTile locate_tile(const MatmulArguments& matmul, int64_t index, int rows, int columns) {
  const int64_t across = (matmul.n + columns - 1) / columns;
  const int64_t down = (matmul.m + rows - 1) / rows;
  const int64_t band = index / across;
  const int64_t product = band / down;
  const Place place = locate(matmul.batch, product, 1);
  return {(band - product * down) * rows, (index - band * across) * columns, place.offset[0], place.offset[1],
          place.offset[2]};
}

}  // namespace tpcheck::cuda
