// Scaled fp8 operands, whose codes have been widened to bf16: [M, K] by the transpose of [N, K]. The tensor cores sum
// the codes' products over each chunk of K, and the chunks are scaled and added in f32.
#include "kernels/cuda/device/encoded_arguments.h"
#include "kernels/cuda/device/tile_product.cuh"

namespace tpcheck::cuda {
namespace {

// The scales of one lane's kCount lines.
template <int kCount>
class LaneScales {
 public:
  // `line(i)` may be past the last of `lines`.
  template <class Line>
  __device__ LaneScales(const LineScales& of, int64_t start, int64_t lines, Line line)
      : of_(of), first_(of.scales + start) {
    for (int i = 0; i < kCount; ++i) at_[i] = static_cast<int>(min(line(i), lines - 1)) / of.lines * of.line_stride;
  }

  __device__ void read(float (&to)[kCount], int k) const {
    const float* scales = first_ + k / of_.depth * of_.depth_stride;
    for (int i = 0; i < kCount; ++i) to[i] = __ldg(scales + at_[i]);
  }

 private:
  const LineScales& of_;
  const float* first_;
  int at_[kCount];
};

template <class Tile>
__device__ void scaled_product(const ScaledMatmulArguments& matmul) {
  using Product = TileProduct<Bf16Unit, Tile, false>;
  constexpr int kRows = 2 * Tile::kFragmentsM;
  constexpr int kColumns = 2 * Tile::kFragmentsN;
  const MatmulArguments& codes = matmul.codes;
  Product product(codes);
  const Place matrix =
      locate_tile<Tile::kRows, Tile::kColumns>(matmul.scale_batch, codes.m, codes.n, blockIdx.x).matrix;
  const LaneScales<kRows> a(matmul.a, matrix.offset[1], codes.m, [&](int i) { return product.first_row() + i * 8; });
  const LaneScales<kColumns> b(matmul.b, matrix.offset[2], codes.n,
                               [&](int j) { return product.first_column() + j / 2 * 8 + j % 2; });

  typename Product::Sums totals = {};
  int chunk_start = 0;
  product.accumulate([&](typename Product::Sums& sums, int64_t depth) {
    if (depth < chunk_start + matmul.chunk && depth < codes.k) return;
    float of_row[kRows];
    float of_column[kColumns];
    a.read(of_row, chunk_start);
    b.read(of_column, chunk_start);
    chunk_start += matmul.chunk;
#pragma unroll
    for (int at = 0; at < kRows * kColumns; ++at) {
      const int i = at / kColumns;
      const int j = at % kColumns;
      float& sum = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
      float& total = totals[i / 2][j / 2][i % 2 * 2 + j % 2];
      total = fmaf(sum * of_row[i], of_column[j], total);
      sum = 0;
    }
  });
  product.write(totals);
}

}  // namespace

extern "C" __global__ void __launch_bounds__(ScaledTile::kThreads) large_scaled(const ScaledMatmulArguments matmul) {
  scaled_product<ScaledTile>(matmul);
}

extern "C" __global__ void __launch_bounds__(SmallTile::kThreads) small_scaled(const ScaledMatmulArguments matmul) {
  scaled_product<SmallTile>(matmul);
}

}  // namespace tpcheck::cuda
