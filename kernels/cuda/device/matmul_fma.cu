// Matrix products without tensor cores. Each product is fused with its addition.
#include "kernels/cuda/device/matmul_tile.cuh"
#include "kernels/cuda/device/sums.cuh"

namespace tpcheck::cuda {
namespace {

constexpr int kSide = kFmaTile / kGroup;  // Groups along a side of the tile.

// A block computes a square tile, and a thread one or four squares of kGroup x kGroup of it, in registers. The next
// slice along K is loaded while this one is multiplied. k ascends, so this serves `order = sequential` too. In parts,
// each slice is summed on its own: K / 16 + 16 additions for a term at most.
template <class T, bool kInParts>
class FmaProduct {
 public:
  __device__ explicit FmaProduct(const MatmulArguments& matmul)
      : matmul_(matmul),
        tile_(locate_tile<kFmaTile, kFmaTile>(matmul, blockIdx.x)),
        rows_(static_cast<int>(min(matmul.m - tile_.row, int64_t{kFmaTile}))),
        columns_(static_cast<int>(min(matmul.n - tile_.column, int64_t{kFmaTile}))),
        a_(static_cast<const T*>(matmul.a) + tile_.a + (tile_.row + copy_y() * kGroup) * matmul.a_pitch + copy_x()),
        b_(static_cast<const T*>(matmul.b) + tile_.b + copy_y() * matmul.b_pitch + tile_.column + copy_x() * kGroup) {}

  __device__ void run() {
    __shared__ Slices slices;
    Share share = fetch(matmul_.k);
#pragma unroll 1
    for (int64_t left = matmul_.k; left > 0; left -= kFmaDepth) {
      for (int pass = 0; pass < kPasses; ++pass) {
        slices.a[copy_x()][copy_y() + pass * kPassRows] = share.a[pass];
        slices.b[copy_y() + pass * kPassRows][copy_x()] = share.b[pass];
      }
      __syncthreads();
      if (left > kFmaDepth) share = fetch(left - kFmaDepth);
      multiply(slices);
      __syncthreads();
    }
    write();
  }

 private:
  static constexpr int kGroups = kFmaGroups<T>;
  static constexpr int kThreadsAlong = kSide / kGroups;
  static constexpr int kPasses = kGroups * kGroups;  // In which the threads copy a slice.
  static constexpr int kPassRows = kSide / kPasses;
  static_assert(kSide == kFmaDepth);

  // Both are indexed by k first. A's rows are skewed, since it is written down its columns.
  struct Slices {
    Group<T> a[kFmaDepth][kSide + 1];
    Group<T> b[kFmaDepth][kSide];
  };

  // What one thread copies of them.
  struct Share {
    Group<T> a[kPasses];
    Group<T> b[kPasses];
  };

  static __device__ int copy_y() { return static_cast<int>(threadIdx.x / kSide); }
  static __device__ int copy_x() { return static_cast<int>(threadIdx.x % kSide); }
  // The groups of the tile that are this thread's i-th down and j-th across.
  static __device__ int down(int i) { return static_cast<int>(threadIdx.x / kThreadsAlong) + i * kThreadsAlong; }
  static __device__ int across(int j) { return static_cast<int>(threadIdx.x % kThreadsAlong) + j * kThreadsAlong; }

  // Of the next slice, from which K has `left` to go. What does not exist is zero.
  __device__ __forceinline__ Share fetch(int64_t left) {
    const auto depth = static_cast<int>(min(left, int64_t{kFmaDepth}));
    const int rows = copy_x() < depth ? rows_ - copy_y() * kGroup : 0;
    const bool in_groups = depth == kFmaDepth && columns_ == kFmaTile && matmul_.b_pitch % kGroup == 0;
    Share share;
    const auto each = [](auto use) {
#pragma unroll
      for (int at = 0; at < kPasses * kGroup; ++at) use(at / kGroup, at / kGroup * kPassRows, at % kGroup);
    };
    each([&](int pass, int y, int i) {
      share.a[pass].at[i] = y * kGroup + i < rows ? a_[(y * kGroup + i) * matmul_.a_pitch] : 0;
    });
    if (in_groups) {
      for (int pass = 0; pass < kPasses; ++pass)
        share.b[pass] = *reinterpret_cast<const Group<T>*>(b_ + pass * kPassRows * matmul_.b_pitch);
    } else {
      each([&](int pass, int y, int i) {
        const bool exists = copy_y() + y < depth && copy_x() * kGroup + i < columns_;
        share.b[pass].at[i] = exists ? b_[y * matmul_.b_pitch + i] : 0;
      });
    }
    a_ += kFmaDepth;
    b_ += kFmaDepth * matmul_.b_pitch;
    return share;
  }

  // Calls `use(i, j)` for each of this thread's sums.
  template <class Use>
  static __device__ __forceinline__ void each_sum(Use use) {
#pragma unroll
    for (int i = 0; i < kGroups * kGroup; ++i) {
#pragma unroll
      for (int j = 0; j < kGroups * kGroup; ++j) use(i, j);
    }
  }

  __device__ __forceinline__ void multiply(const Slices& slices) {
    T part[kGroups * kGroup][kGroups * kGroup] = {};
    auto& to = kInParts ? part : sums_;
#pragma unroll
    for (int k = 0; k < kFmaDepth; ++k) {
      Group<T> a[kGroups];
      Group<T> b[kGroups];
      for (int i = 0; i < kGroups; ++i) a[i] = slices.a[k][down(i)];
      for (int j = 0; j < kGroups; ++j) b[j] = slices.b[k][across(j)];
      each_sum(
          [&](int i, int j) { to[i][j] = fma(a[i / kGroup].at[i % kGroup], b[j / kGroup].at[j % kGroup], to[i][j]); });
    }
    if constexpr (kInParts) each_sum([&](int i, int j) { sums_[i][j] += part[i][j]; });
  }

  __device__ void write() const {
    T* first = static_cast<T*>(matmul_.result.data) + tile_.result + tile_.row * matmul_.n + tile_.column;
    first += down(0) * kGroup * matmul_.n + across(0) * kGroup;
    each_sum([&](int i, int j) {
      const int row = i / kGroup * kThreadsAlong * kGroup + i % kGroup;
      const int column = j / kGroup * kThreadsAlong * kGroup + j % kGroup;
      if (row < rows_ - down(0) * kGroup && column < columns_ - across(0) * kGroup)
        first[row * matmul_.n + column] = sums_[i][j];
    });
  }

  const MatmulArguments& matmul_;
  const ResultTile tile_;
  const int rows_;  // That exist.
  const int columns_;
  const T* a_;
  const T* b_;
  T sums_[kGroups * kGroup][kGroups * kGroup] = {};
};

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

#define TPCHECK_FMA_KERNEL(name, T, in_parts)                                                       \
  extern "C" __global__ void __launch_bounds__(kFmaThreads<T>) name(const MatmulArguments matmul) { \
    FmaProduct<T, in_parts>(matmul).run();                                                          \
  }

TPCHECK_FMA_KERNEL(tiled_f32, float, false)
TPCHECK_FMA_KERNEL(tiled_in_parts_f32, float, true)
TPCHECK_FMA_KERNEL(tiled_f64, double, false)

extern "C" __global__ void dot_f32(const MatmulArguments matmul) { dot_product<FloatAccumulator>(matmul); }
extern "C" __global__ void dot_f64(const MatmulArguments matmul) { dot_product<RoundedAccumulator>(matmul); }
extern "C" __global__ void dot_i64(const MatmulArguments matmul) { dot_product<IntegerAccumulator>(matmul); }

}  // namespace tpcheck::cuda
