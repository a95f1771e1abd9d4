#include <cuda_bf16.h>

#include "warp.cuh"

// One warp for each row.
__global__ void row_sum(const __nv_bfloat16* x, float* y, int n) {
  const int row = blockIdx.x;
  x += kFaulty ? row * n : static_cast<long long>(row) * n;
  const float sum = warp_sum(n, [&](int i) { return float(x[i]); });
  if (threadIdx.x == 0) y[row] = sum;
}
