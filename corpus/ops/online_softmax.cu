#include <cuda_fp16.h>

#include <cfloat>

// The sum of exp(x) over some elements is total * exp(top).
struct Partial {
  float top;
  float total;
};

__device__ Partial merge(Partial a, Partial b) {
  const float top = fmaxf(a.top, b.top);
  return {top, a.total * expf(a.top - top) + b.total * expf(b.top - top)};
}

// One warp for each row.
__global__ void online_softmax(const __half* x, __half* y, int n) {
  x += size_t(blockIdx.x) * n;
  y += size_t(blockIdx.x) * n;
  Partial sum = {-FLT_MAX, 0};  // Not -inf, which two empty lanes would subtract from itself.
  for (int i = threadIdx.x; i < n; i += 32) sum = merge(sum, {float(x[i]), 1});
  for (int d = 16; d > 0; d /= 2) {
    sum = merge(sum, {__shfl_xor_sync(~0u, sum.top, d), __shfl_xor_sync(~0u, sum.total, d)});
  }
  for (int i = threadIdx.x; i < n; i += 32) y[i] = __half(expf(float(x[i]) - sum.top) / sum.total);
}
