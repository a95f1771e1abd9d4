#include "warp.cuh"

// One warp for each query, and one lane for each column. A first pass finds the largest score.
__global__ void attend(const float* q, const float* k, const float* v, const bool* visible, float* y, int keys,
                       float scale) {
  const auto score = [&](int key) {
    return visible[blockIdx.x * keys + key] ? warp_dot(q + 32 * blockIdx.x, k + 32 * key, 32) * scale : -INFINITY;
  };
  float top = -INFINITY, total = 0, sum = 0;
  for (int key = 0; key < keys; ++key) top = fmaxf(top, score(key));
  for (int turn = 0; turn < keys; ++turn) {
    const float p = expf(score(nth(turn, keys)) - top);
    sum += p * v[32 * nth(turn, keys) + threadIdx.x];
    total += p;
  }
  y[32 * blockIdx.x + threadIdx.x] = !kFaulty && top == -INFINITY ? 0 : sum / total;
}
