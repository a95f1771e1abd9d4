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
  __device__ T fold(Join join) const {
    T value = (*this)[0];
#pragma unroll 1
    for (int64_t i = team.lane; i < along_.length; i += team.width) value = join(value, (*this)[i]);
    return team.join(value, join);
  }

  __device__ T largest() const {
    return fold([](T a, T b) { return maximum(a, b); });
  }

  // `term` maps an element to its Term.
  template <class TermOf>
  __device__ __forceinline__ T sum(TermOf term) {
    return team_sum(team, acc, along_.summation.pairwise, along_.length, [&](int64_t i) { return term((*this)[i]); });
  }

  // A correctly rounded division, even where f32 does not hold the length.
  __device__ T per_element(T total) const { return static_cast<T>(total / static_cast<double>(along_.length)); }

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
  __device__ int64_t first(int64_t length) const {
    const int64_t outer = along_.stride == 1 ? team.job : team.job / along_.stride;
    return team.job + outer * (length - 1) * along_.stride;
  }

  const LineArguments& along_;
  const int64_t first_;
};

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
