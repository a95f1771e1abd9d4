#pragma once

#include "kernels/cuda/device/sums.cuh"

namespace tpcheck::cuda {

// One line of a tensor along an axis, and the team that works on it.
template <class Accumulator>
class Line {
 public:
  using T = typename Accumulator::Value;

  __device__ explicit Line(const LineArguments& along)
      : team(along.summation.team, along.lines), acc(along.summation.acc), along_(along), first_(first(along.length)) {}

  __device__ T operator[](int64_t i) const { return load<T>(along_.operand, first_ + i * along_.stride); }

  template <class Join>
  __device__ __forceinline__ T fold(Join join) const {
    T value = (*this)[0];
    each([&](T x) { value = join(value, x); });
    return team.join(value, join);
  }

  __device__ __forceinline__ T largest() const {
    return fold([](T a, T b) { return maximum(a, b); });
  }

  // `term` maps an element to its Term.
  template <class TermOf>
  __device__ __forceinline__ T sum(TermOf term) {
    if (along_.summation.pairwise)
      return pairwise_sum(team, acc, along_.length, [&](int64_t i) { return term((*this)[i]); });
    T own = 0;
    each([&](T x) { own = add_term(acc, term(x), own); });
    return sum_of_lanes(team, acc, own);
  }

  // Writes `function` of each element, to a result line that is as long as the operand's.
  template <class Function>
  __device__ __forceinline__ void put_each(Function function) const {
    if (!team.active) return;
    each_batch([&]<int kCount>(int64_t index, T(&values)[kCount]) {
#pragma unroll
      for (T& value : values) value = function(value);
      store_spaced(along_.result, index, spacing(), values);
    });
  }

  // Writes element i of a result line that is as long as the operand's.
  __device__ void put(int64_t i, T value) const {
    if (team.active) store(along_.result, first_ + i * along_.stride, value);
  }

  // Writes element i of a result line of `length` elements. The team agrees on the value.
  template <class Result>
  __device__ void put_shared(Result value, int64_t i = 0, int64_t length = 1) const {
    if (team.active && team.lane == 0) store(along_.result, first(length) + i * along_.stride, value);
  }

  const Team team;
  Accumulator acc;

 private:
  __device__ int64_t spacing() const { return team.width * along_.stride; }

  // Calls `use(index, values)` for this thread's elements, in order. In f32 it takes several at a time, so that their
  // loads are in flight together.
  template <class Use>
  __device__ __forceinline__ void each_batch(Use use) const {
    int64_t index = first_ + team.lane * along_.stride;
    int64_t left = along_.length;
    const auto take_while_over = [&]<int kCount>(std::integral_constant<int, kCount>, int least) {
#pragma unroll 1
      for (; left > least; left -= kCount * team.width, index += kCount * spacing()) {
        T values[kCount];
        load_spaced(along_.operand, index, spacing(), values);
        use(index, values);
      }
    };
    if constexpr (std::is_same_v<T, float>) {
      if (left >= 4 * team.width) {
        take_while_over(std::integral_constant<int, 16>{}, 16 * team.width - 1);
        take_while_over(std::integral_constant<int, 4>{}, 4 * team.width - 1);
      }
    }
    take_while_over(std::integral_constant<int, 1>{}, team.lane);
  }

  template <class Use>
  __device__ __forceinline__ void each(Use use) const {
    each_batch([&](int64_t, const auto& values) {
#pragma unroll
      for (const T value : values) use(value);
    });
  }

  __device__ int64_t first(int64_t length) const {
    const int64_t outer = along_.stride == 1 ? team.job : team.job / along_.stride;
    return team.job + outer * (length - 1) * along_.stride;
  }

  const LineArguments& along_;
  const int64_t first_;
};

// A correctly rounded division, even where f32 does not hold the count.
template <class T>
__device__ T per_element(T total, int64_t count) {
  return static_cast<T>(total / static_cast<double>(count));
}

// sum(exp(x)) as exp(shift) * total. The maximum is found first and subtracted; nothing is rescaled on the way.
template <class T>
struct ExpSum {
  T shift;
  T total;
};

template <class Accumulator, class T = typename Accumulator::Value>
__device__ __forceinline__ ExpSum<T> sum_exponentials(Line<Accumulator>& line) {
  const T top = line.largest();
  const T shift = isinf(top) ? 0 : top;  // So a line of -inf totals 0, and one with +inf totals +inf.
  return {shift, line.sum([&](T x) { return Term<T>{exp(x - shift)}; })};
}

}  // namespace tpcheck::cuda
