// Matrix products on tensor cores, for any M, N and K. Slices along K stream through shared memory by cp.async,
// ldmatrix makes fragments of them, and each element of the result is one chain of mma with k ascending: no split.
//
// Every instruction here is 32 bytes deep, with the same fragment layout in bytes. So one kernel serves all types.
// ldmatrix transposes only 16-bit elements: B is [K, N] for those, and the host makes it [N, K] for the others.
#include "kernels/cuda/device/matmul_tile.cuh"

namespace tpcheck::cuda {
namespace {

constexpr int kMmaDepthBytes = 32;

#define TPCHECK_MMA_UNIT(Name, element_bytes, SumType, constraint, instruction)                              \
  struct Name {                                                                                              \
    using Sum = SumType;                                                                                     \
    static constexpr int kBytes = element_bytes;                                                             \
    static __device__ void mma(Sum (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {              \
      asm("mma.sync.aligned." instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
          : constraint(c[0]), constraint(c[1]), constraint(c[2]), constraint(c[3])                           \
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                                   \
    }                                                                                                        \
  };

TPCHECK_MMA_UNIT(Bf16Unit, 2, float, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
TPCHECK_MMA_UNIT(F16Unit, 2, float, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
TPCHECK_MMA_UNIT(Tf32Unit, 4, float, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
TPCHECK_MMA_UNIT(I8I8Unit, 1, int32_t, "+r", "m16n8k32.row.col.s32.s8.s8.s32")
TPCHECK_MMA_UNIT(I8U8Unit, 1, int32_t, "+r", "m16n8k32.row.col.s32.s8.u8.s32")
TPCHECK_MMA_UNIT(U8I8Unit, 1, int32_t, "+r", "m16n8k32.row.col.s32.u8.s8.s32")
TPCHECK_MMA_UNIT(U8U8Unit, 1, int32_t, "+r", "m16n8k32.row.col.s32.u8.u8.s32")

// Loads four 8 x 16-byte matrices. Lane l gives the address of row l % 8 of matrix l / 8.
template <bool kTransposed>
__device__ void load_matrices(uint32_t (&to)[4], uint32_t row) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(row));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(row));
  }
}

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

template <class Unit, class Tile>
class TileProduct {
 public:
  __device__ explicit TileProduct(const MatmulArguments& matmul)
      : matmul_(matmul), tile_(locate_tile<Tile::kRows, Tile::kColumns>(matmul, blockIdx.x)) {}

  __device__ void run() {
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
    }
    write();
  }

 private:
  static constexpr int kDepth = Tile::kDepthBytes / Unit::kBytes;
  static constexpr bool kBRowsAreK = Unit::kBytes == 2;
  static constexpr int kBStart = Tile::kRows * Tile::kPitchBytes;  // Within a stage.
  static constexpr int kBRowBytes = kBRowsAreK ? Tile::kColumns * Unit::kBytes : Tile::kDepthBytes;
  static constexpr int kBRows = kBRowsAreK ? kDepth : Tile::kColumns;
  static constexpr int kBPitch = kBRowBytes + Tile::kSkewBytes;
  static_assert(kBStart + kBRows * kBPitch <= Tile::kStageBytes);

  static __device__ int lane() { return static_cast<int>(threadIdx.x) % kWarp; }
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
    const int column = warp_column() + j * 8 + lane() / 16 * 8;
    if constexpr (kBRowsAreK) return (byte / Unit::kBytes + lane() % 16) * kBPitch + column * Unit::kBytes;
    return (column + lane() % 8) * kBPitch + byte + lane() / 8 % 2 * 16;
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
        load_matrices<false>(a,
                             stage + (warp_row() + i * 16 + lane() % 16) * Tile::kPitchBytes + byte + lane() / 16 * 16);
#pragma unroll
        for (int j = 0; j < Tile::kFragmentsN; ++j)
          Unit::mma(sums_[i][j], a, b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
      }
    }
  }

  // Of each fragment, a lane holds two neighbours in row lane / 4, and the two that are 8 rows below.
  __device__ void write() const {
    const int64_t row = tile_.row + warp_row() + lane() / 4;
    const int64_t column = tile_.column + warp_column() + lane() % 4 * 2;
    auto* first = static_cast<typename Unit::Sum*>(matmul_.result.data) + tile_.result + row * matmul_.n + column;
    const auto rows = static_cast<int>(min(matmul_.m - row, int64_t{Tile::kRows}));
    const auto columns = static_cast<int>(min(matmul_.n - column, int64_t{Tile::kColumns}));
#pragma unroll
    for (int i = 0; i < 2 * Tile::kFragmentsM; ++i) {
      if (i * 8 >= rows) return;
#pragma unroll
      for (int j = 0; j < 2 * Tile::kFragmentsN; ++j) {
        const int across = j / 2 * 8 + j % 2;
        if (across < columns) first[i * 8 * matmul_.n + across] = sums_[i / 2][j / 2][i % 2 * 2 + j % 2];
      }
    }
  }

  const MatmulArguments& matmul_;
  const ResultTile tile_;
  typename Unit::Sum sums_[Tile::kFragmentsM][Tile::kFragmentsN][4] = {};
};

}  // namespace

#define TPCHECK_MMA_KERNELS(types, Unit)                                                                          \
  extern "C" __global__ void __launch_bounds__(LargeTile::kThreads) large_##types(const MatmulArguments matmul) { \
    TileProduct<Unit, LargeTile>(matmul).run();                                                                   \
  }                                                                                                               \
  extern "C" __global__ void __launch_bounds__(SmallTile::kThreads) small_##types(const MatmulArguments matmul) { \
    TileProduct<Unit, SmallTile>(matmul).run();                                                                   \
  }

TPCHECK_MMA_KERNELS(bf16_bf16, Bf16Unit)
TPCHECK_MMA_KERNELS(f16_f16, F16Unit)
TPCHECK_MMA_KERNELS(tf32_tf32, Tf32Unit)
TPCHECK_MMA_KERNELS(i8_i8, I8I8Unit)
TPCHECK_MMA_KERNELS(i8_u8, I8U8Unit)
TPCHECK_MMA_KERNELS(u8_i8, U8I8Unit)
TPCHECK_MMA_KERNELS(u8_u8, U8U8Unit)

}  // namespace tpcheck::cuda
