// Conversions between scalar types. Each rounds once.
#include "kernels/cuda/device/rounding.cuh"
#include "kernels/cuda/device/walk.cuh"

namespace tpcheck::cuda {
namespace {

using enum Scalar;
using AllTypes = TypeSet<F32, BF16, F16, F64, TF32, E4M3, E5M2, I8, U8, I16, I32, I64, Bool>;
using FloatTypes = TypeSet<F32, BF16, F16, F64, TF32, E4M3, E5M2>;
using IntegerTypes = TypeSet<I32, I64, I8, U8, I16, Bool>;

template <class From, class FromTypes, class ToTypes, class Function>
__device__ void convert(const MapArguments& map, Function function) {
  using To = decltype(function(From{}));
  const MapThread thread(map);
  if (thread.idle()) return;
  const Group<From> from = thread.load<From, FromTypes>(0);
  Group<To> to;
  for (int i = 0; i < kGroup; ++i) to.at[i] = function(from.at[i]);
  thread.store<To, ToTypes>(to);
}

}  // namespace

// From a type that f32 holds: to a float that holds it too, or to the nearest f16 or bf16, which the hardware finds.
extern "C" __global__ void convert_f32(const MapArguments map) {
  convert<float, AllTypes, FloatTypes>(map, [](float x) { return x; });
}

// From a type that f64 holds.
extern "C" __global__ void round_real(const MapArguments map) {
  Round round(map.rounder);
  convert<double, AllTypes, AllTypes>(map, [&](double x) { return round.real(x); });
}

extern "C" __global__ void round_i64_to_float(const MapArguments map) {
  Round round(map.rounder);
  convert<int64_t, TypeSet<I64>, FloatTypes>(
      map, [&](int64_t x) { return round.between(__ll2double_rn(x), __ll2double_rd(x), __ll2double_ru(x)); });
}

extern "C" __global__ void round_integer(const MapArguments map) {
  const Round round(map.rounder);
  convert<int64_t, IntegerTypes, IntegerTypes>(map, [&](int64_t x) { return round.integer(x); });
}

}  // namespace tpcheck::cuda
