#include <cuda_fp16.h>

#include "warp.cuh"

// One warp, with a lane for each column.
__global__ void attend(const __half* q, const __half* k, const __half* v, __half* y, int keys, float scale) {
  float top = -INFINITY, total = 0, sum = 0;
  for (int turn = 0; turn < keys; ++turn) {
    const int row = 32 * nth(turn, keys);
    const float score = warp_dot(q, k + row, 32) * scale;
    const float next = fmaxf(top, score), rescale = expf(top - next), p = expf(score - next);
    sum = sum * rescale + p * float(v[row + threadIdx.x]);
    if (kFaulty) sum = float(__half(sum));
    total = total * rescale + p;
    top = next;
  }
  y[threadIdx.x] = sum / total;
}
