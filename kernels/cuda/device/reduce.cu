// Reductions and scans along any axis. With `order = any`, no term passes through more than ceil(n / 32) + 10
// additions; proofs rely on that.
#include "kernels/cuda/device/line.cuh"

namespace tpcheck::cuda {
namespace {

using Kind = op::Reduce::Kind;

// The team, at most a warp, scans a chunk in log2(width) steps and adds what came before it.
template <class Accumulator, class T = typename Accumulator::Value>
__device__ void cumulative_sum(Line<Accumulator>& line, int64_t length, bool pairwise) {
  const Team& team = line.team;
  Cascade<Accumulator> cascade;
  T carry = 0;
#pragma unroll 1
  for (int64_t chunk = 0, i = team.lane; i - team.lane < length; ++chunk, i += team.width) {
    T within = i < length ? line[i] : T(0);
#pragma unroll 1
    for (int distance = 1; distance < team.width; distance *= 2) {
      const T earlier = __shfl_up_sync(~0U, within, distance, team.width);
      if (team.lane >= distance) within = line.acc.fma(earlier, 1, within);
    }
    const T prefix = line.acc.fma(pairwise ? cascade.total(line.acc, chunk, within) : within, 1, carry);
    if (i < length) line.put(i, prefix);

    const T last = __shfl_sync(~0U, pairwise ? within : prefix, team.width - 1, team.width);
    if (pairwise) {
      cascade.push(line.acc, chunk, last);
    } else {
      carry = last;
    }
  }
}

template <class Accumulator, class T = typename Accumulator::Value>
__device__ void reduce(const ReduceArguments& arguments) {
  const LineArguments& along = arguments.along;
  Line<Accumulator> line(along);
  T result = 0;
  switch (arguments.kind) {
    case Kind::Sum:
    case Kind::Mean:
      result = line.sum([](T x) { return Term<T>{x}; });
      if (arguments.kind == Kind::Mean) result = per_element(result, arguments.terms);
      break;
    case Kind::Max: result = line.largest(); break;
    case Kind::Min: result = line.fold([](T a, T b) { return minimum(a, b); }); break;
    case Kind::LogSumExp:
      if constexpr (std::is_floating_point_v<T>) {
        const ExpSum<T> sum = sum_exponentials(line);
        result = sum.shift + log(sum.total);
      }
      break;
    case Kind::CumulativeSum: return cumulative_sum(line, along.length, along.summation.pairwise);
  }
  line.put_shared(result);
}

}  // namespace

extern "C" __global__ void reduce_f32(const ReduceArguments arguments) { reduce<FloatAccumulator>(arguments); }
extern "C" __global__ void reduce_f64(const ReduceArguments arguments) { reduce<RoundedAccumulator>(arguments); }
extern "C" __global__ void reduce_i64(const ReduceArguments arguments) { reduce<IntegerAccumulator>(arguments); }

}  // namespace tpcheck::cuda
