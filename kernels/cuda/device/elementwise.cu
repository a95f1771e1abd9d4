// Elementwise functions, with broadcasting. They use correctly rounded + - * / sqrt and CUDA's accurate library
// functions, fuse nothing and keep subnormals, so they are inside both `math ieee` and `math fast`.
#include "kernels/cuda/device/walk.cuh"

namespace tpcheck::cuda {
namespace {

using op::Function;

// The exponential is at most 1, so nothing overflows.
template <class T>
__device__ T sigmoid(T x) {
  const T small = exp(-fabs(x));
  return (x < 0 ? small : T(1)) / (1 + small);
}

// x * gate, for a gate that vanishes faster than x grows: the limit at -inf is zero.
template <class T>
__device__ T gated(T x, T gate) {
  return gate == 0 ? copysign(T(0), x) : x * gate;
}

template <class T>
__device__ T gelu(T x) {
  constexpr T kSqrtHalf = 0.70710678118654752440;
  return gated(x, T(0.5) * (1 + erf(x * kSqrtHalf)));
}

template <class T>
__device__ T gelu_tanh(T x) {
  constexpr T kSqrtTwoOverPi = 0.79788456080286535588;
  return gated(x, T(0.5) * (1 + tanh(kSqrtTwoOverPi * (x + T(0.044715) * (x * x * x)))));
}

// Signed overflow is undefined, so integers wrap in unsigned arithmetic.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

struct Division {
  int64_t quotient;
  int64_t remainder;
};

// As in NumPy, the quotient is floored, and a zero divisor gives zeros.
__device__ Division divide(int64_t a, int64_t b) {
  if (b == 0) return {0, 0};
  if (b == -1) return {static_cast<int64_t>(-Wrapping<int64_t>(a)), 0};
  const int64_t quotient = a / b;
  const int64_t remainder = a - quotient * b;
  const bool past = remainder != 0 && (remainder < 0) != (b < 0);
  return past ? Division{quotient - 1, remainder + b} : Division{quotient, remainder};
}

// By squaring, for an exponent that is not negative.
__device__ uint64_t power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
#pragma unroll 1
  for (; exponent != 0; exponent /= 2, base *= base) result *= exponent % 2 != 0 ? base : 1;
  return result;
}

// Operands, and a function to apply to each of their elements.
template <class T>
struct Operands {
  Group<T> a, b, c;

  template <class Apply>
  __device__ __forceinline__ Group<T> each(Apply apply) const {
    Group<T> result;
#pragma unroll
    for (int i = 0; i < kGroup; ++i) result.at[i] = static_cast<T>(apply(a.at[i], b.at[i], c.at[i]));
    return result;
  }
};

// The functions that only reals have.
template <class T>
__device__ __forceinline__ Group<T> apply_particular(Function function, const Operands<T>& x) {
  switch (function) {
    case Function::Abs: return x.each([](T a, T, T) { return fabs(a); });
    case Function::Round: return x.each([](T a, T, T) { return rint(a); });
    case Function::Floor: return x.each([](T a, T, T) { return floor(a); });
    case Function::Ceil: return x.each([](T a, T, T) { return ceil(a); });
    case Function::Sqrt: return x.each([](T a, T, T) { return sqrt(a); });
    case Function::Rsqrt: return x.each([](T a, T, T) { return 1 / sqrt(a); });
    case Function::Exp: return x.each([](T a, T, T) { return exp(a); });
    case Function::Log: return x.each([](T a, T, T) { return log(a); });
    case Function::Log2: return x.each([](T a, T, T) { return log2(a); });
    case Function::Tanh: return x.each([](T a, T, T) { return tanh(a); });
    case Function::Sigmoid: return x.each([](T a, T, T) { return sigmoid(a); });
    case Function::Erf: return x.each([](T a, T, T) { return erf(a); });
    case Function::Sin: return x.each([](T a, T, T) { return sin(a); });
    case Function::Cos: return x.each([](T a, T, T) { return cos(a); });
    case Function::Silu: return x.each([](T a, T, T) { return gated(a, sigmoid(a)); });
    case Function::Softplus: return x.each([](T a, T, T) { return maximum(a, T(0)) + log1p(exp(-fabs(a))); });
    case Function::Gelu: return x.each([](T a, T, T) { return gelu(a); });
    case Function::GeluTanh: return x.each([](T a, T, T) { return gelu_tanh(a); });
    case Function::Divide: return x.each([](T a, T b, T) { return a / b; });
    case Function::Power: return x.each([](T a, T b, T) { return b == 2 ? a * a : pow(a, b); });
    default: __trap(); return {};
  }
}

// The functions that only integers have, or have in another form.
__device__ __forceinline__ Group<int64_t> apply_particular(Function function, const Operands<int64_t>& x) {
  using T = int64_t;
  switch (function) {
    case Function::Abs: return x.each([](T a, T, T) { return a < 0 ? -Wrapping<T>(a) : Wrapping<T>(a); });
    case Function::Round:
    case Function::Floor:
    case Function::Ceil: return x.a;
    case Function::FloorDivide: return x.each([](T a, T b, T) { return divide(a, b).quotient; });
    case Function::Modulo: return x.each([](T a, T b, T) { return divide(a, b).remainder; });
    case Function::Power: return x.each([](T a, T b, T) { return power(a, b); });
    default: __trap(); return {};
  }
}

template <class T>
__device__ __forceinline__ Group<T> apply(Function function, const Operands<T>& x) {
  using W = Wrapping<T>;
  switch (function) {
    case Function::Negate: return x.each([](W a, W, W) { return -a; });
    case Function::Add: return x.each([](W a, W b, W) { return a + b; });
    case Function::Subtract: return x.each([](W a, W b, W) { return a - b; });
    case Function::Multiply: return x.each([](W a, W b, W) { return a * b; });
    case Function::Min: return x.each([](T a, T b, T) { return minimum(a, b); });
    case Function::Max: return x.each([](T a, T b, T) { return maximum(a, b); });
    case Function::Less: return x.each([](T a, T b, T) { return a < b; });
    case Function::LessEqual: return x.each([](T a, T b, T) { return a <= b; });
    case Function::Equal: return x.each([](T a, T b, T) { return a == b; });
    case Function::NotEqual: return x.each([](T a, T b, T) { return a != b; });
    case Function::Not: return x.each([](T a, T, T) { return a == 0; });
    case Function::And: return x.each([](T a, T b, T) { return a != 0 && b != 0; });
    case Function::Or: return x.each([](T a, T b, T) { return a != 0 || b != 0; });
    case Function::Where: return x.each([](T a, T b, T c) { return a != 0 ? b : c; });
    case Function::Abs:
    case Function::Round:
    case Function::Floor:
    case Function::Ceil:
    case Function::Sqrt:
    case Function::Rsqrt:
    case Function::Exp:
    case Function::Log:
    case Function::Log2:
    case Function::Tanh:
    case Function::Sigmoid:
    case Function::Erf:
    case Function::Sin:
    case Function::Cos:
    case Function::Silu:
    case Function::Softplus:
    case Function::Gelu:
    case Function::GeluTanh:
    case Function::Divide:
    case Function::FloorDivide:
    case Function::Modulo:
    case Function::Power: break;
  }
  return apply_particular(function, x);
}

template <class T>
__device__ void elementwise(const MapArguments& map) {
  const MapThread thread(map);
  if (thread.idle()) return;
  Operands<T> operands = {thread.load<T>(0)};
  if (map.operand_count > 1) operands.b = thread.load<T>(1);
  if (map.operand_count > 2) operands.c = thread.load<T>(2);
  thread.store(apply(map.function, operands));
}

}  // namespace

extern "C" __global__ void elementwise_f32(const MapArguments map) { elementwise<float>(map); }
extern "C" __global__ void elementwise_f64(const MapArguments map) { elementwise<double>(map); }
extern "C" __global__ void elementwise_i64(const MapArguments map) { elementwise<int64_t>(map); }

}  // namespace tpcheck::cuda
