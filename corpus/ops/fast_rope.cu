#include <cuda_bf16.h>

// One block for each token, and one thread for each pair.
__global__ void fast_rope(const __nv_bfloat16* x, const int* position, __nv_bfloat16* y, float base) {
  const int first = 2 * blockIdx.x * blockDim.x + threadIdx.x, second = first + blockDim.x;
  const float angle = position[blockIdx.x] / powf(base, float(threadIdx.x) / blockDim.x);
  const float a = x[first], b = x[second];
  y[first] = a * cosf(angle) - b * sinf(angle);
  y[second] = a * sinf(angle) + b * cosf(angle);
}
