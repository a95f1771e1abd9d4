#include "warp.cuh"

// Every lane follows the whole row.
__global__ void softmax(const float* x, float* y, int n) {
  float top = -INFINITY, total = 0;
  for (int turn = 0; turn < n; ++turn) {
    const float logit = x[nth(turn, n)], next = fmaxf(top, logit);
    if (!kFaulty && next == -INFINITY) continue;
    total = total * expf(top - next) + expf(logit - next);
    top = next;
  }
  for (int i = threadIdx.x; i < n; i += 32) y[i] = expf(x[i] - top) / total;
}
