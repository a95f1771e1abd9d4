#include <cuda_fp16.h>

#include "warp.cuh"

// One warp for each row.
__global__ void rmsnorm(const __half* x, __half* y, int n, float eps) {
  x += blockIdx.x * n;
  const auto square = [&](int i) { return kFaulty ? float(__hmul(x[i], x[i])) : float(x[i]) * float(x[i]); };
  const float scale = rsqrtf(warp_sum(n, square) / n + eps);
  for (int i = threadIdx.x; i < n; i += 32) y[blockIdx.x * n + i] = float(x[i]) * scale;
}
