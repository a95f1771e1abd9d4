// The softmax family and the norms, with a team of threads for each row. Proofs rely on exactly this:
//   - the maximum is found first and subtracted, with no online rescaling;
//   - layernorm takes two passes: the mean, then the squares about it;
//   - with `order = any`, no term passes through more than ceil(n / 32) + 10 additions.
#include "kernels/cuda/device/line.cuh"

namespace tpcheck::cuda {
namespace {

using Kind = op::Normalize::Kind;

template <class Accumulator, class Function>
__device__ __forceinline__ void put_each(const Line<Accumulator>& row, int64_t length, Function function) {
#pragma unroll 1
  for (int64_t i = row.team.lane; i < length; i += row.team.width) row.put(i, function(row[i]));
}

template <class Accumulator, class T = typename Accumulator::Value>
__device__ void softmax(const NormalizeArguments& arguments) {
  Line<Accumulator> row(arguments.along);
  const ExpSum<T> sum = sum_exponentials(row);
  const T total = sum.total == 0 ? 1 : sum.total;  // A row of -inf has probabilities of zero.
  const T log_total = log(total);
  put_each(row, arguments.along.length, [&](T x) {
    return arguments.kind == Kind::LogSoftmax ? (x - sum.shift) - log_total : exp(x - sum.shift) / total;
  });
}

template <class Accumulator, class T = typename Accumulator::Value>
__device__ void norm(const NormalizeArguments& arguments) {
  Line<Accumulator> row(arguments.along);
  const T centre = arguments.kind == Kind::LayerNorm ? row.per_element(row.sum([](T x) { return Term<T>{x}; })) : 0;
  const T squares = row.sum([&](T x) { return Term<T>{x - centre, x - centre}; });
  const T scale = sqrt((arguments.kind == Kind::L2Norm ? squares : row.per_element(squares)) + T(arguments.eps));
  put_each(row, arguments.along.length, [&](T x) { return (x - centre) / scale; });
}

}  // namespace

extern "C" __global__ void softmax_f32(const NormalizeArguments arguments) { softmax<FloatAccumulator>(arguments); }
extern "C" __global__ void softmax_f64(const NormalizeArguments arguments) { softmax<RoundedAccumulator>(arguments); }
extern "C" __global__ void norm_f32(const NormalizeArguments arguments) { norm<FloatAccumulator>(arguments); }
extern "C" __global__ void norm_f64(const NormalizeArguments arguments) { norm<RoundedAccumulator>(arguments); }

}  // namespace tpcheck::cuda
