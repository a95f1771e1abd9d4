#include <cuda_fp8.h>

#include "warp.cuh"

// Quantizes a tensor and decodes it again, in one warp.
__global__ void through_fp8(const float* x, float* y, int n) {
  const float largest = warp_max(n, [&](int i) { return fabsf(x[i]); });
  float factor = largest == 0 ? 1 : 448 / largest;
  if (!kFaulty) factor = fminf(factor, 0x1.fffffep127f);
  for (int i = threadIdx.x; i < n; i += 32) y[nth(i, n)] = float(__nv_fp8_e4m3(x[nth(i, n)] * factor)) / factor;
}
