#pragma once

#include "kernels/cuda/device/matmul_tile.cuh"
#include "kernels/cuda/device/mma.cuh"

// Matrix products on tensor cores, for any M, N and K. Slices along K stream through shared memory by cp.async,
// ldmatrix makes fragments of them, and each element of the result is one chain of mma with k ascending: no split.
namespace tpcheck::cuda {

// Starts to copy kRows x kRowBytes from a matrix that has `rows` x `row_bytes` left. The rest is filled with zeros.
template <class Tile, int kRows, int kRowBytes>
__device__ void copy_slice(uint32_t to, const char* from, int64_t pitch, int64_t rows, int64_t row_bytes) {
  constexpr int kPerRow = kRowBytes / kCopyBytes;
  constexpr int kRowsAtOnce = Tile::kThreads / kPerRow;
  static_assert(kRows % kRowsAtOnce == 0);
  const int byte = static_cast<int>(threadIdx.x) % kPerRow * kCopyBytes;
  const int bytes = static_cast<int>(min(row_bytes - byte, int64_t{kCopyBytes}));
#pragma unroll
  for (int first = 0; first < kRows; first += kRowsAtOnce) {
    const int row = first + static_cast<int>(threadIdx.x) / kPerRow;
    const bool exists = row < rows && bytes > 0;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(to + row * (kRowBytes + Tile::kSkewBytes) + byte),
                   "l"(__cvta_generic_to_global(exists ? from + row * pitch + byte : from)), "r"(exists ? bytes : 0)
                 : "memory");
  }
}

// ldmatrix transposes only 16-bit elements, so B can be [K, N] only for those. Otherwise it is [N, K].
template <class Unit, class Tile, bool kBRowsAreK>
class TileProduct {
 public:
  __device__ explicit TileProduct(const MatmulArguments& matmul)
      : matmul_(matmul), tile_(locate_tile<Tile::kRows, Tile::kColumns>(matmul, blockIdx.x)) {}

  // A lane's part of the result: in each fragment, two neighbours of a row and the two that are 8 rows below.
  using Sums = typename Unit::Sum[Tile::kFragmentsM][Tile::kFragmentsN][4];

  __device__ void run() {
    accumulate([](Sums&, int64_t) {});
    write(sums_);
  }

  // Calls `after_slice` with the sums, and with the depth that they have reached.
  template <class AfterSlice>
  __device__ __forceinline__ void accumulate(AfterSlice after_slice) {
    extern __shared__ __align__(128) char stages[];
    const auto first_stage = static_cast<uint32_t>(__cvta_generic_to_shared(stages));
    uint32_t filling = 0;
    uint32_t reading = 0;
    const auto advance = [&](uint32_t& stage) {
      const uint32_t address = first_stage + stage;
      stage = stage + Tile::kStageBytes == Tile::kSharedBytes ? 0 : stage + Tile::kStageBytes;
      return address;
    };

    constexpr int kAhead = Tile::kStages - 1;
    for (int slice = 0; slice < kAhead; ++slice) fetch(advance(filling), slice * kDepth);
#pragma unroll 1
    for (int64_t k = 0; k < matmul_.k; k += kDepth) {
      asm volatile("cp.async.wait_group %0;" : : "n"(kAhead - 1) : "memory");
      __syncthreads();  // This slice has arrived, and every warp is done with the stage that is filled next.
      fetch(advance(filling), k + kAhead * kDepth);
      multiply(advance(reading));
      after_slice(sums_, k + kDepth);
    }
  }

  // Of this lane's first element.
  __device__ int64_t first_row() const { return tile_.row + warp_row() + lane_index() / 4; }
  __device__ int64_t first_column() const { return tile_.column + warp_column() + lane_index() % 4 * 2; }

  __device__ void write(const Sums& sums) const {
    const int64_t row = first_row();
    const int64_t column = first_column();
    auto* first = static_cast<typename Unit::Sum*>(matmul_.result.data) + tile_.result + row * matmul_.n + column;
    const auto rows = static_cast<int>(min(matmul_.m - row, int64_t{Tile::kRows}));
    const auto columns = static_cast<int>(min(matmul_.n - column, int64_t{Tile::kColumns}));
#pragma unroll
    for (int i = 0; i < 2 * Tile::kFragmentsM; ++i) {
      if (i * 8 >= rows) return;
#pragma unroll
      for (int j = 0; j < 2 * Tile::kFragmentsN; ++j) {
        const int across = j / 2 * 8 + j % 2;
        if (across < columns) first[i * 8 * matmul_.n + across] = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
      }
    }
  }

 private:
  static constexpr int kDepth = Tile::kDepthBytes / Unit::kBytes;
  static constexpr int kBStart = Tile::kRows * Tile::kPitchBytes;  // Within a stage.
  static constexpr int kBRowBytes = kBRowsAreK ? Tile::kColumns * Unit::kBytes : Tile::kDepthBytes;
  static constexpr int kBRows = kBRowsAreK ? kDepth : Tile::kColumns;
  static constexpr int kBPitch = kBRowBytes + Tile::kSkewBytes;
  static_assert(kBStart + kBRows * kBPitch <= Tile::kStageBytes);

  static __device__ int warp() { return static_cast<int>(threadIdx.x) / kWarp; }
  static __device__ int warp_row() { return warp() / Tile::kWarpsN * Tile::kFragmentsM * 16; }
  static __device__ int warp_column() { return warp() % Tile::kWarpsN * Tile::kFragmentsN * 8; }

  // Past the end of K the group is empty, which keeps the count of groups in step.
  __device__ void fetch(uint32_t stage, int64_t k) const {
    if (k < matmul_.k) {
      const int64_t depth = matmul_.k - k;
      const int64_t columns = matmul_.n - tile_.column;
      const int64_t a = tile_.a + tile_.row * matmul_.a_pitch + k;
      const int64_t b =
          tile_.b + (kBRowsAreK ? k * matmul_.b_pitch + tile_.column : tile_.column * matmul_.b_pitch + k);
      copy_slice<Tile, Tile::kRows, Tile::kDepthBytes>(stage, static_cast<const char*>(matmul_.a) + a * Unit::kBytes,
                                                       matmul_.a_pitch * Unit::kBytes, matmul_.m - tile_.row,
                                                       depth * Unit::kBytes);
      copy_slice<Tile, kBRows, kBRowBytes>(stage + kBStart, static_cast<const char*>(matmul_.b) + b * Unit::kBytes,
                                           matmul_.b_pitch * Unit::kBytes, kBRowsAreK ? depth : columns,
                                           (kBRowsAreK ? columns : depth) * Unit::kBytes);
    }
    asm volatile("cp.async.commit_group;" : : : "memory");
  }

  // This lane's row of the matrices that make fragments j and j + 1 of B, `byte` deep into the slice.
  static __device__ int b_row(int j, int byte) {
    const int column = warp_column() + j * 8 + lane_index() / 16 * 8;
    if constexpr (kBRowsAreK) return (byte / Unit::kBytes + lane_index() % 16) * kBPitch + column * Unit::kBytes;
    return (column + lane_index() % 8) * kBPitch + byte + lane_index() / 8 % 2 * 16;
  }

  __device__ void multiply(uint32_t stage) {
#pragma unroll
    for (int byte = 0; byte < Tile::kDepthBytes; byte += kMmaDepthBytes) {
      uint32_t b[Tile::kFragmentsN / 2][4];
#pragma unroll
      for (int j = 0; j < Tile::kFragmentsN; j += 2)
        load_matrices<kBRowsAreK>(b[j / 2], stage + kBStart + b_row(j, byte));
#pragma unroll
      for (int i = 0; i < Tile::kFragmentsM; ++i) {
        uint32_t a[4];
        load_matrices<false>(
            a, stage + (warp_row() + i * 16 + lane_index() % 16) * Tile::kPitchBytes + byte + lane_index() / 16 * 16);
#pragma unroll
        for (int j = 0; j < Tile::kFragmentsN; ++j)
          Unit::mma(sums_[i][j], a, b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
      }
    }
  }

  const MatmulArguments& matmul_;
  const ResultTile tile_;
  Sums sums_ = {};
};

#define TPCHECK_MMA_KERNELS(types, Unit, b_rows_are_k)                                                            \
  extern "C" __global__ void __launch_bounds__(LargeTile::kThreads) large_##types(const MatmulArguments matmul) { \
    TileProduct<Unit, LargeTile, b_rows_are_k>(matmul).run();                                                     \
  }                                                                                                               \
  extern "C" __global__ void __launch_bounds__(SmallTile::kThreads) small_##types(const MatmulArguments matmul) { \
    TileProduct<Unit, SmallTile, b_rows_are_k>(matmul).run();                                                     \
  }

}  // namespace tpcheck::cuda
