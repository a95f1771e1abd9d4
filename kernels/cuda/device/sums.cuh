#pragma once

#include "kernels/cuda/device/rounding.cuh"

// Sums, in each accumulator and order. An accumulator has a Value, and `fma(a, b, c)`: a * b + c with one rounding.
namespace tpcheck::cuda {

// acc = f32, on operands that f32 holds.
struct FloatAccumulator {
  using Value = float;
  __device__ explicit FloatAccumulator(const Rounder&) {}
  __device__ float fma(float a, float b, float c) { return fmaf(a, b, c); }
};

// Any other rounding of reals.
struct RoundedAccumulator {
  using Value = double;
  __device__ explicit RoundedAccumulator(const Rounder& rounder) : round(rounder) {}
  __device__ double fma(double a, double b, double c) {
    return round.between(__fma_rn(a, b, c), __fma_rd(a, b, c), __fma_ru(a, b, c));
  }

  Round round;
};

struct IntegerAccumulator {
  using Value = int64_t;
  __device__ explicit IntegerAccumulator(const Rounder& rounder)
      : round(rounder), saturate(rounder.rounding.saturate) {}
  __device__ int64_t fma(int64_t a, int64_t b, int64_t c) {
    if (!saturate) return round.integer(static_cast<int64_t>(static_cast<uint64_t>(a) * b + c));
    const __int128 exact = static_cast<__int128>(a) * b + c;
    return round.integer(exact > INT64_MAX ? INT64_MAX : exact < INT64_MIN ? INT64_MIN : static_cast<int64_t>(exact));
  }

  Round round;
  bool saturate;
};

// One term of a sum, as a product so that it can fuse with the addition.
template <class T>
struct Term {
  T a;
  T b = 1;
};

// The threads that share one job, such as a line. Teams past the last job repeat it and store nothing, so that
// every thread of a warp reaches each shuffle.
class Team {
 public:
  __device__ Team(int width, int64_t jobs)
      : width(width),
        lane(static_cast<int>(threadIdx.x) & (width - 1)),
        active(index() < jobs),
        job(active ? index() : jobs - 1) {}

  // Joins the threads' values in a tree of depth log2(width), neighbours first. Each thread gets the result.
  template <class T, class Join>
  __device__ T join(T value, Join join) const {
    value = butterfly(value, min(width, kWarp), join);
    if (width <= kWarp) return value;
    __shared__ T of_warp[kBlockThreads / kWarp];
    if (lane % kWarp == 0) of_warp[lane / kWarp] = value;
    __syncthreads();
    value = of_warp[lane % (kBlockThreads / kWarp)];
    __syncthreads();
    return butterfly(value, kBlockThreads / kWarp, join);
  }

  const int width;
  const int lane;
  const bool active;
  const int64_t job;

 private:
  __device__ int64_t index() const { return thread_index() >> (31 - __clz(width)); }

  template <class T, class Join>
  static __device__ T butterfly(T value, int lanes, Join join) {
#pragma unroll 1
    for (int distance = 1; distance < lanes; distance *= 2) value = join(value, __shfl_xor_sync(~0U, value, distance));
    return __shfl_sync(~0U, value, 0, lanes);  // Stochastic rounding leaves the lanes with different sums.
  }
};

// Adds chunks pairwise as they arrive, like a binary counter: while bit l of their count is set, level l holds the
// sum of 2^l of them.
template <class Accumulator>
class Cascade {
 public:
  using T = typename Accumulator::Value;

  // Takes the sum of the chunk that follows `count` others.
  __device__ void push(Accumulator& acc, uint64_t count, T sum) {
    int level = 0;
#pragma unroll 1
    for (; count % 2 != 0; count /= 2) sum = acc.fma(levels_[level++], 1, sum);
    levels_[level] = sum;
  }

  // The `count` chunks so far, plus `tail`. Smallest first, so the depth is ceil(log2(count + 1)).
  __device__ T total(Accumulator& acc, uint64_t count, T tail) const {
#pragma unroll 1
    for (int level = 0; count != 0; count /= 2, ++level) {
      if (count % 2 != 0) tail = acc.fma(levels_[level], 1, tail);
    }
    return tail;
  }

 private:
  T levels_[40];
};

template <class Accumulator, class T>
__device__ __forceinline__ T add_term(Accumulator& acc, const Term<T>& term, T sum) {
  return acc.fma(term.a, term.b, sum);
}

// In every thread of the team, as are the sums below.
template <class Accumulator, class T>
__device__ __forceinline__ T sum_of_lanes(const Team& team, Accumulator& acc, T own) {
  return team.join(own, [&](T a, T b) { return acc.fma(a, 1, b); });
}

// Of `term(i)` for i in [0, count): a tree of depth ceil(log2(count)), on terms that are rounded to the accumulator.
template <class Accumulator, class TermAt, class T = typename Accumulator::Value>
__device__ __forceinline__ T pairwise_sum(const Team& team, Accumulator& acc, int64_t count, TermAt term) {
  Cascade<Accumulator> cascade;
#pragma unroll 1
  for (int64_t chunk = 0, start = 0;; ++chunk, start += team.width) {
    const T sum =
        sum_of_lanes(team, acc, start + team.lane < count ? add_term(acc, term(start + team.lane), T(0)) : T(0));
    if (start + team.width >= count) return cascade.total(acc, chunk, sum);
    cascade.push(acc, chunk, sum);
  }
}

// Unless it is pairwise, a term passes through at most ceil(count / width) + log2(width) additions. A team of one adds
// in order.
template <class Accumulator, class TermAt, class T = typename Accumulator::Value>
__device__ __forceinline__ T team_sum(const Team& team, Accumulator& acc, bool pairwise, int64_t count, TermAt term) {
  if (pairwise) return pairwise_sum(team, acc, count, term);
  T own = 0;
#pragma unroll 1
  for (int64_t i = team.lane; i < count; i += team.width) own = add_term(acc, term(i), own);
  return sum_of_lanes(team, acc, own);
}

}  // namespace tpcheck::cuda
