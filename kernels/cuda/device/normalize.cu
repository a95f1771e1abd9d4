// The softmax family and the norms, with a team of threads for each row. Proofs rely on exactly this:
//   - the maximum is found first and subtracted, with no online rescaling;
//   - layernorm takes two passes: the mean, then the squares about it;
//   - with `order = any`, no term passes through more than ceil(n / 32) + 10 additions.
#include "kernels/cuda/device/line.cuh"

namespace tpcheck::cuda {
namespace {

using Kind = op::Normalize::Kind;

template <class Accumulator, class T = typename Accumulator::Value>
__device__ void softmax(const NormalizeArguments& arguments) {
  Line<Accumulator> row(arguments.along);
  const ExpSum<T> sum = sum_exponentials(row);
  const T total = sum.total == 0 ? 1 : sum.total;  // A row of -inf has probabilities of zero.
  if (arguments.kind == Kind::LogSoftmax) {
    const T log_total = log(total);
    row.put_each([&](T x) { return (x - sum.shift) - log_total; });
  } else {
    row.put_each([&](T x) { return exp(x - sum.shift) / total; });
  }
}

template <class Accumulator, class T = typename Accumulator::Value>
__device__ void norm(const NormalizeArguments& arguments) {
  Line<Accumulator> row(arguments.along);
  const int64_t length = arguments.along.length;
  const T centre = arguments.kind == Kind::LayerNorm ? per_element(row.sum([](T x) { return Term<T>{x}; }), length) : 0;
  const T squares = row.sum([&](T x) { return Term<T>{x - centre, x - centre}; });
  const T scale = sqrt((arguments.kind == Kind::L2Norm ? squares : per_element(squares, length)) + T(arguments.eps));
  row.put_each([&](T x) { return (x - centre) / scale; });
}

}  // namespace

extern "C" __global__ void softmax_f32(const NormalizeArguments arguments) { softmax<FloatAccumulator>(arguments); }
extern "C" __global__ void softmax_f64(const NormalizeArguments arguments) { softmax<RoundedAccumulator>(arguments); }
extern "C" __global__ void norm_f32(const NormalizeArguments arguments) { norm<FloatAccumulator>(arguments); }
extern "C" __global__ void norm_f64(const NormalizeArguments arguments) { norm<RoundedAccumulator>(arguments); }

}  // namespace tpcheck::cuda
