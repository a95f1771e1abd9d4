#include <cuda_bf16.h>

// The lane with the largest value, and of equal ones the first.
__device__ int best_lane(float value) {
  int lane = threadIdx.x;
  for (int distance = 16; distance > 0; distance /= 2) {
    const float other = __shfl_xor_sync(~0u, value, distance);
    const int other_lane = __shfl_xor_sync(~0u, lane, distance);
    if (other > value || (other == value && other_lane < lane)) value = other, lane = other_lane;
  }
  return lane;
}

// One warp for each token, and one lane for each expert.
__global__ void route(const __nv_bfloat16* logits, float* weights, int* experts, int count, int k) {
  const int lane = threadIdx.x;
  const float logit = lane < count ? float(logits[blockIdx.x * count + lane]) : -INFINITY;
  const float p = __expf(logit - __shfl_sync(~0u, logit, best_lane(logit)));
  float rank = lane < count ? p : -INFINITY;
  float total = 0, weight = 0;
  for (int place = 0; place < k; ++place) {
    const int expert = best_lane(rank);
    const float chosen = __shfl_sync(~0u, p, expert);
    if (lane == expert) rank = -INFINITY;
    if (lane == place) weight = chosen, experts[blockIdx.x * k + place] = expert;
    total += chosen;
  }
  if (lane < k) weights[blockIdx.x * k + lane] = weight / total;
}
