#include "warp.cuh"

// One warp for each row.
__global__ void layernorm(const float* x, float* y, int n, float eps) {
  x += blockIdx.x * n;
  const float mean = warp_sum(n, [&](int i) { return x[i]; }) / n;
  const float centre = kFaulty ? 0 : mean;
  float variance = warp_sum(n, [&](int i) { return (x[i] - centre) * (x[i] - centre); }) / n;
  if (kFaulty) variance = fmaxf(variance - __fmul_rn(mean, mean), 0);
  const float scale = rsqrtf(variance + eps);
  for (int i = threadIdx.x; i < n; i += 32) y[blockIdx.x * n + i] = (x[i] - mean) * scale;
}
