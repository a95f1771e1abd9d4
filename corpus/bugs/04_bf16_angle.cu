#include <cuda_bf16.h>

#include "warp.cuh"

// One block for each token, and one thread for each pair.
__global__ void rotate(const __nv_bfloat16* x, const int* position, __nv_bfloat16* y, float base) {
  const int pairs = blockDim.x, pair = nth(threadIdx.x, pairs), first = 2 * pairs * blockIdx.x + pair;
  const float exponent = float(pair) / pairs, token = position[blockIdx.x];
  float angle = kOtherOrder ? token / powf(base, exponent) : token * powf(base, -exponent);
  if (kFaulty) angle = float(__nv_bfloat16(angle));
  float sine, cosine;
  sincosf(angle, &sine, &cosine);
  const float a = x[first], b = x[first + pairs];
  y[first] = a * cosine - b * sine;
  y[first + pairs] = a * sine + b * cosine;
}
