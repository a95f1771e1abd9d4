#include <cuda_fp16.h>

#include "warp.cuh"

// One warp, with a lane for each column.
__global__ void attend(const __half* q, const __half* k, const __half* v, __half* y, int capacity, int length,
                       float scale) {
  const auto score = [&](int key) { return key < length ? warp_dot(q, k + 32 * key, 32) * scale : -INFINITY; };
  const int slots = kFaulty ? capacity : length;
  float top = -INFINITY, total = 0, sum = 0;
  for (int key = 0; key < slots; ++key) top = fmaxf(top, score(key));
  for (int turn = 0; turn < slots; ++turn) {
    const float p = expf(score(nth(turn, slots)) - top);
    sum += p * float(v[32 * nth(turn, slots) + threadIdx.x]);
    total += p;
  }
  y[threadIdx.x] = sum / total;
}
