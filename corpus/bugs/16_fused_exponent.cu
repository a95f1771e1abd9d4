#include <cuda_bf16.h>

#include "warp.cuh"

using bf16 = __nv_bfloat16;

// A warp for each half of the 64 columns.
__global__ void attend(const bf16* q, const bf16* k, const bf16* v, bf16* y, int keys, float c) {
  const int column = 32 * blockIdx.x + threadIdx.x;
  float top = -INFINITY, total = 0, sum = 0;
  for (int key = 0; key < keys; ++key) top = fmaxf(top, warp_dot(q, k + 64 * key, 64));
  for (int turn = 0; turn < keys; ++turn) {
    const int row = 64 * nth(turn, keys);
    const float score = warp_dot(q, k + row, 64);
    const float p = exp2f(kFaulty ? fmaf(score, c, -__fmul_rn(top, c)) : (score - top) * c);
    sum += p * float(v[row + column]);
    total += p;
  }
  y[column] = sum / total;
}
