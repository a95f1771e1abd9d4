// CUDA's math library, on pairs of operands that are held as doubles.

template <typename T>
__device__ T apply(int function, T x, T y) {
  switch (function) {
    case 0: return exp(x);
    case 1: return exp2(x);
    case 2: return expm1(x);
    case 3: return log(x);
    case 4: return log2(x);
    case 5: return log1p(x);
    case 6: return sin(x);
    case 7: return cos(x);
    case 8: return tan(x);
    case 9: return tanh(x);
    case 10: return erf(x);
    case 11: return rsqrt(x);
    case 12: return atan(x);
    case 13: return cbrt(x);
    case 14: return pow(x, y);
    default: return fmod(x, y);
  }
}

template <typename T>
__device__ void apply_to_all(const double2* in, double* out, int function) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = apply<T>(function, in[i].x, in[i].y);
}

extern "C" __global__ void singles(const double2* in, double* out, int function) {
  apply_to_all<float>(in, out, function);
}
extern "C" __global__ void doubles(const double2* in, double* out, int function) {
  apply_to_all<double>(in, out, function);
}
