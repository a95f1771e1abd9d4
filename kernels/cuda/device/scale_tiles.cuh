#pragma once

#include "kernels/cuda/device/spans.cuh"

namespace tpcheck::cuda {

// Calls `visit(value index, code index, scale)` for this thread's share of a stretch of one row.
template <class Visit>
__device__ __forceinline__ void visit_scaled(const ScaledArguments& scaled, Visit visit) {
  const ScaleTiles& tiles = scaled.tiles;
  const int length = scaled.codes.length;
  const int stretches = (length + kScaledStretch - 1) / kScaledStretch;
  const auto warp = static_cast<int>(thread_index() / kWarp);
  const int row = warp / stretches;
  if (row >= scaled.rows) return;
  const auto stored = static_cast<int>(stored_row(scaled.codes, row));
  const int matrix = stored / tiles.matrix_rows;
  const float* scales =
      scaled.codes.scales + (matrix * tiles.down + (stored - matrix * tiles.matrix_rows) / tiles.rows) * tiles.across;
  const int first = (warp - row * stretches) * kScaledStretch;
  const int end = min(first + kScaledStretch, length);
#pragma unroll 1
  for (int column = first + static_cast<int>(threadIdx.x) % kWarp; column < end; column += kWarp) {
    visit(int64_t{row} * length + column, int64_t{stored} * length + column, scales[column / tiles.columns]);
  }
}

}  // namespace tpcheck::cuda
