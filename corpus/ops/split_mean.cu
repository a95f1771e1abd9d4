#include <cuda_fp16.h>

// The blocks of one grid row share a row of x. Each warp adds its part to the row's total.
__global__ void add_parts(const __half* x, float* totals, int n) {
  const __half* row = x + size_t(blockIdx.y) * n;
  float sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += float(row[i]);
  for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
  if (threadIdx.x % 32 == 0) atomicAdd(&totals[blockIdx.y], sum);
}

__global__ void finish(const float* totals, __half* y, float n) { y[threadIdx.x] = __half(totals[threadIdx.x] / n); }
