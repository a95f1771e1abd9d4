#pragma once

#include "kernels/cuda/device/matmul_tile.cuh"
#include "kernels/cuda/device/mma.cuh"

// Matrix products on tensor cores, for any M, N and K. Slices along K stream through shared memory by cp.async,
// ldmatrix makes fragments of them, and each element of the result is one chain of mma with k ascending: no split.
namespace tpcheck::cuda {

// A slice in shared memory. The 16-byte pieces of each row are permuted, so that the 8 rows of an ldmatrix use all 32
// banks.
template <int kRowBytes>
struct Swizzled {
  static constexpr uint32_t kPermutedBits = 0x70;

  static __device__ constexpr uint32_t place(uint32_t row, uint32_t byte) {
    return (row * kRowBytes + byte) ^ (kRowBytes >= 128 ? row % 8 : row / 2 % 4) * kCopyBytes;
  }

  // A place, some rows and bytes further on. These have no bit in common with its own row and byte, and are constants,
  // so that most of the work goes into the offset of an instruction.
  static __device__ uint32_t moved(uint32_t from, uint32_t rows, uint32_t bytes) {
    return (from ^ (place(rows, bytes) & kPermutedBits)) + (place(rows, bytes) & ~kPermutedBits);
  }
};

// One thread's part in copying the slices of an operand, each kRows x kRowBytes, to shared memory.
template <class Tile, int kRows, int kRowBytes>
class SliceCopier {
 public:
  using Layout = Swizzled<kRowBytes>;

  __device__ SliceCopier(const void* matrices, int64_t first_byte, int64_t pitch, int64_t slice_stride)
      : from_(__cvta_generic_to_global(matrices) + first_byte + row() * pitch + byte()),
        pass_stride_(kRowsAtOnce * pitch),
        slice_stride_(slice_stride) {}

  // Starts to copy the next slice, of which `rows` x `row_bytes` exist. The rest is not read, and becomes zeros.
  __device__ void copy_next(uint32_t to, int rows, int row_bytes) {
    const int bytes = min(max(row_bytes - byte(), 0), kCopyBytes);
    uint64_t from = from_;
#pragma unroll
    for (int first = 0; first < kRows; first += kRowsAtOnce, from += pass_stride_) {
      copy_async(to + Layout::moved(Layout::place(row(), byte()), first, 0), from, first < rows - row() ? bytes : 0);
    }
    from_ += slice_stride_;
  }

 private:
  static constexpr int kPerRow = kRowBytes / kCopyBytes;
  static constexpr int kRowsAtOnce = Tile::kThreads / kPerRow;
  static_assert(kRows % kRowsAtOnce == 0);

  static __device__ int row() { return static_cast<int>(threadIdx.x / kPerRow); }
  static __device__ int byte() { return static_cast<int>(threadIdx.x % kPerRow) * kCopyBytes; }

  uint64_t from_;
  const int64_t pass_stride_;
  const int64_t slice_stride_;
};

// ldmatrix transposes only 16-bit elements, so B can be [K, N] only for those. Otherwise it is [N, K].
template <class Unit, class Tile, bool kBRowsAreK>
class TileProduct {
 public:
  __device__ explicit TileProduct(const MatmulArguments& matmul)
      : matmul_(matmul),
        tile_(locate_tile<Tile::kRows, Tile::kColumns>(matmul, blockIdx.x)),
        rows_(static_cast<int>(min(matmul.m - tile_.row, int64_t{Tile::kRows}))),
        columns_(static_cast<int>(min(matmul.n - tile_.column, int64_t{Tile::kColumns}))),
        a_(matmul.a, (tile_.a + tile_.row * matmul.a_pitch) * Unit::kBytes, matmul.a_pitch * Unit::kBytes,
           Tile::kDepthBytes),
        b_(matmul.b, (tile_.b + tile_.column * (kBRowsAreK ? 1 : matmul.b_pitch)) * Unit::kBytes,
           matmul.b_pitch * Unit::kBytes, Tile::kDepthBytes * (kBRowsAreK ? matmul.b_pitch : 1)) {}

  // A lane's part of the result: in each fragment, two neighbours of a row and the two that are 8 rows below.
  using Sums = typename Unit::Sum[Tile::kFragmentsM][Tile::kFragmentsN][4];

  __device__ void run() {
    accumulate([](Sums&, int64_t) {});
    write(sums_);
  }

  // Calls `after_slice` with the sums, and with the depth that they have reached. Each step's fragments are loaded
  // while those of the step before are multiplied.
  template <class AfterSlice>
  __device__ __forceinline__ void accumulate(AfterSlice after_slice) {
    extern __shared__ __align__(128) char stages[];
    const auto first_stage = static_cast<uint32_t>(__cvta_generic_to_shared(stages));
#pragma unroll 1
    for (int slice = 0; slice < Tile::kStages; ++slice) fetch(first_stage + slice * Tile::kStageBytes, slice * kDepth);
    await_slice<Tile::kStages - 1>();

    uint32_t stage = first_stage;
    Fragments next = load(stage, 0);
#pragma unroll 1
    for (int64_t k = 0; k < matmul_.k; k += kDepth) {
#pragma unroll
      for (int byte = kMmaDepthBytes; byte < Tile::kDepthBytes; byte += kMmaDepthBytes) {
        const Fragments current = next;
        next = load(stage, byte);
        multiply(current);
      }
      const Fragments last = next;
      await_slice<Tile::kStages - 2>();  // Also, every warp has now read all of this stage.
      const uint32_t vacant = stage;
      stage = stage + Tile::kStageBytes == first_stage + Tile::kSharedBytes ? first_stage : stage + Tile::kStageBytes;
      if (k + kDepth < matmul_.k) next = load(stage, 0);
      multiply(last);
      fetch(vacant, k + Tile::kStages * kDepth);
      after_slice(sums_, k + kDepth);
    }
  }

  // Of this lane's first element.
  __device__ int64_t first_row() const { return tile_.row + warp_row() + lane_index() / 4; }
  __device__ int64_t first_column() const { return tile_.column + warp_column() + lane_index() % 4 * 2; }

  __device__ void write(const Sums& sums) const {
    using Sum = typename Unit::Sum;
    struct alignas(2 * sizeof(Sum)) Pair {
      Sum left, right;
    };
    Sum* row = static_cast<Sum*>(matmul_.result.data) + tile_.result + first_row() * matmul_.n + first_column();
    const int rows = rows_ - static_cast<int>(first_row() - tile_.row);
    const int columns = columns_ - static_cast<int>(first_column() - tile_.column);
    const bool in_pairs = matmul_.n % 2 == 0 && columns_ == Tile::kColumns;
#pragma unroll
    for (int i = 0; i < 2 * Tile::kFragmentsM; ++i, row += 8 * matmul_.n) {
      if (i * 8 >= rows) return;
      const auto pair = [&](int j) { return Pair{sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]}; };
      if (in_pairs) {
#pragma unroll
        for (int j = 0; j < Tile::kFragmentsN; ++j) *reinterpret_cast<Pair*>(row + j * 8) = pair(j);
        continue;
      }
#pragma unroll
      for (int j = 0; j < Tile::kFragmentsN; ++j) {
        if (j * 8 < columns) row[j * 8] = pair(j).left;
        if (j * 8 + 1 < columns) row[j * 8 + 1] = pair(j).right;
      }
    }
  }

 private:
  static constexpr int kDepth = Tile::kDepthBytes / Unit::kBytes;
  static constexpr int kBStart = Tile::kRows * Tile::kDepthBytes;  // Within a stage.
  using ACopier = SliceCopier<Tile, Tile::kRows, Tile::kDepthBytes>;
  using BCopier = std::conditional_t<kBRowsAreK, SliceCopier<Tile, kDepth, Tile::kColumns * Unit::kBytes>,
                                     SliceCopier<Tile, Tile::kColumns, Tile::kDepthBytes>>;

  // A warp's operands for one step along K. Those of B come two at a time.
  struct Fragments {
    uint32_t a[Tile::kFragmentsM][4];
    uint32_t b[Tile::kFragmentsN / 2][4];
  };

  static __device__ int warp() { return static_cast<int>(threadIdx.x / kWarp); }
  static __device__ int warp_row() { return warp() / Tile::kWarpsN * Tile::kFragmentsM * 16; }
  static __device__ int warp_column() { return warp() % Tile::kWarpsN * Tile::kFragmentsN * 8; }

  // Past the end of K the group is empty, which keeps the count of groups in step.
  __device__ void fetch(uint32_t stage, int64_t k) {
    if (k < matmul_.k) {
      const auto depth = static_cast<int>(min(matmul_.k - k, int64_t{kDepth}));
      a_.copy_next(stage, rows_, depth * Unit::kBytes);
      b_.copy_next(stage + kBStart, kBRowsAreK ? depth : columns_, (kBRowsAreK ? columns_ : depth) * Unit::kBytes);
    }
    asm volatile("cp.async.commit_group;" : : : "memory");
  }

  template <int kLaterSlices>
  static __device__ void await_slice() {
    asm volatile("cp.async.wait_group %0;" : : "n"(kLaterSlices) : "memory");
    __syncthreads();
  }

  // From `byte` deep into the slice.
  static __device__ __forceinline__ Fragments load(uint32_t stage, int byte) {
    using A = typename ACopier::Layout;
    using B = typename BCopier::Layout;
    const uint32_t lane = threadIdx.x % kWarp;
    const uint32_t column = warp_column() + lane / 16 * 8;
    const uint32_t a = A::place(warp_row() + lane % 16, lane / 16 * 16);
    const uint32_t b =
        kBRowsAreK ? B::place(lane % 16, column * Unit::kBytes) : B::place(column + lane % 8, lane / 8 % 2 * 16);
    Fragments fragments;
#pragma unroll
    for (int i = 0; i < Tile::kFragmentsM; ++i) load_matrices<false>(fragments.a[i], stage + A::moved(a, i * 16, byte));
#pragma unroll
    for (int j = 0; j < Tile::kFragmentsN / 2; ++j) {
      const uint32_t place =
          kBRowsAreK ? B::moved(b, byte / Unit::kBytes, j * 16 * Unit::kBytes) : B::moved(b, j * 16, byte);
      load_matrices<kBRowsAreK>(fragments.b[j], stage + kBStart + place);
    }
    return fragments;
  }

  __device__ __forceinline__ void multiply(const Fragments& of) {
#pragma unroll
    for (int i = 0; i < Tile::kFragmentsM; ++i) {
#pragma unroll
      for (int j = 0; j < Tile::kFragmentsN; ++j)
        Unit::mma(sums_[i][j], of.a[i], of.b[j / 2][j % 2 * 2], of.b[j / 2][j % 2 * 2 + 1]);
    }
  }

  const MatmulArguments& matmul_;
  const ResultTile tile_;
  const int rows_;  // That exist.
  const int columns_;
  ACopier a_;
  BCopier b_;
  Sums sums_ = {};
};

#define TPCHECK_MMA_KERNEL(name, Unit, Tile, b_rows_are_k)                                          \
  extern "C" __global__ void __launch_bounds__(Tile::kThreads) name(const MatmulArguments matmul) { \
    TileProduct<Unit, Tile, b_rows_are_k>(matmul).run();                                            \
  }

#define TPCHECK_MMA_KERNELS(types, Unit, b_rows_are_k)             \
  TPCHECK_MMA_KERNEL(large_##types, Unit, LargeTile, b_rows_are_k) \
  TPCHECK_MMA_KERNEL(small_##types, Unit, SmallTile, b_rows_are_k) \
  TPCHECK_MMA_KERNEL(deep_##types, Unit, DeepTile, b_rows_are_k)

}  // namespace tpcheck::cuda
