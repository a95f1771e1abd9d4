// Matrix products without tensor cores. Each product is fused with its addition.
#include "kernels/cuda/device/matmul_tile.cuh"
#include "kernels/cuda/device/sums.cuh"

namespace tpcheck::cuda {
namespace {

// A block computes a square tile, and a thread kGroup x kGroup of it, in registers. k ascends, so this serves
// `order = sequential` too. In parts, each slice is summed on its own: K / 16 + 16 additions for a term at most.
template <class T, bool kInParts = false>
__device__ void tiled_product(const MatmulArguments& matmul) {
  constexpr int kDepth = 16;
  constexpr int kSide = kFmaTile / kGroup;  // Threads along a side of the tile.
  static_assert(kSide * kSide == kBlockThreads && kSide == kDepth);
  // Both slices are indexed by k first. A's rows are skewed, since it is written down its columns.
  __shared__ Group<T> a_slice[kDepth][kSide + 1];
  __shared__ Group<T> b_slice[kDepth][kSide];

  const ResultTile tile = locate_tile<kFmaTile, kFmaTile>(matmul, blockIdx.x);
  const int y = static_cast<int>(threadIdx.x) / kSide;
  const int x = static_cast<int>(threadIdx.x) % kSide;
  const int64_t row = tile.row + y * kGroup;
  const int64_t column = tile.column + x * kGroup;
  const T* a = static_cast<const T*>(matmul.a) + tile.a + row * matmul.a_pitch + x;
  const T* b = static_cast<const T*>(matmul.b) + tile.b + y * matmul.b_pitch + column;

  T sums[kGroup][kGroup] = {};
#pragma unroll 1
  for (int64_t left = matmul.k; left > 0; left -= kDepth, a += kDepth, b += kDepth * matmul.b_pitch) {
    Group<T> from_a, from_b;
    for (int i = 0; i < kGroup; ++i) {
      from_a.at[i] = row + i < matmul.m && x < left ? a[i * matmul.a_pitch] : 0;
      from_b.at[i] = column + i < matmul.n && y < left ? b[i] : 0;
    }
    a_slice[x][y] = from_a;
    b_slice[y][x] = from_b;
    __syncthreads();
    T part[kGroup][kGroup] = {};
    auto& to = kInParts ? part : sums;
#pragma unroll
    for (int k = 0; k < kDepth; ++k) {
      from_a = a_slice[k][y];
      from_b = b_slice[k][x];
      for (int i = 0; i < kGroup; ++i) {
        for (int j = 0; j < kGroup; ++j) to[i][j] = fma(from_a.at[i], from_b.at[j], to[i][j]);
      }
    }
    for (int i = 0; i < kGroup && kInParts; ++i) {
      for (int j = 0; j < kGroup; ++j) sums[i][j] += part[i][j];
    }
    __syncthreads();
  }

  T* result = static_cast<T*>(matmul.result.data) + tile.result + row * matmul.n + column;
  for (int i = 0; i < kGroup; ++i) {
    for (int j = 0; j < kGroup; ++j) {
      if (row + i < matmul.m && column + j < matmul.n) result[i * matmul.n + j] = sums[i][j];
    }
  }
}

// A team computes one element: for thin products, and for every accumulator and order.
template <class Accumulator, class T = typename Accumulator::Value>
__device__ void dot_product(const MatmulArguments& matmul) {
  const Team team(matmul.summation.team, matmul.batch.rows * matmul.batch.inner.length * matmul.m * matmul.n);
  const ResultTile element = locate_tile<1, 1>(matmul, team.job);
  const T* a = static_cast<const T*>(matmul.a) + element.a + element.row * matmul.a_pitch;
  const T* b = static_cast<const T*>(matmul.b) + element.b + element.column;
  Accumulator acc(matmul.summation.acc);
  const T sum = team_sum(team, acc, matmul.summation.pairwise, matmul.k, [&](int64_t k) {
    return Term<T>{a[k], b[k * matmul.b_pitch]};
  });
  if (team.active && team.lane == 0) store(matmul.result, team.job, sum);
}

}  // namespace

extern "C" __global__ void tiled_f32(const MatmulArguments matmul) { tiled_product<float>(matmul); }
extern "C" __global__ void tiled_in_parts_f32(const MatmulArguments matmul) { tiled_product<float, true>(matmul); }
extern "C" __global__ void tiled_f64(const MatmulArguments matmul) { tiled_product<double>(matmul); }
extern "C" __global__ void dot_f32(const MatmulArguments matmul) { dot_product<FloatAccumulator>(matmul); }
extern "C" __global__ void dot_f64(const MatmulArguments matmul) { dot_product<RoundedAccumulator>(matmul); }
extern "C" __global__ void dot_i64(const MatmulArguments matmul) { dot_product<IntegerAccumulator>(matmul); }

}  // namespace tpcheck::cuda
