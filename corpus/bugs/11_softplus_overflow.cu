#include "warp.cuh"

__device__ float stable(float x) {
  if (kOtherOrder) return x > 20 ? x : log1pf(expf(x));
  return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
}

__global__ void softplus(const float* x, float* y, int n) {
  with_element(n, [&](int i) { y[i] = kFaulty ? logf(1 + expf(x[i])) : stable(x[i]); });
}
