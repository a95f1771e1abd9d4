#include "warp.cuh"

// One warp for each row.
__global__ void softmax(const float* x, float* y, int n) {
  x += blockIdx.x * n;
  const float top = kFaulty ? 0 : warp_max(n, [&](int i) { return x[i]; });
  const auto term = [&](int i) { return expf(x[i] - top); };
  const float total = warp_sum(n, term);
  for (int i = threadIdx.x; i < n; i += 32) y[blockIdx.x * n + i] = term(i) / total;
}
