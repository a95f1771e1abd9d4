#include <cuda_fp16.h>
#include <cuda_fp8.h>

constexpr int kSplitKeys = 32;
constexpr int kDepth = 32;

__device__ float warp_max(float x) {
  for (int distance = 16; distance > 0; distance /= 2) x = fmaxf(x, __shfl_xor_sync(~0u, x, distance));
  return x;
}

// One warp for each head and split. A lane scores one key, and then adds one column.
__global__ void attend_split(const __half* q, const __nv_fp8_e4m3* k, const __nv_fp8_e4m3* v, const int* used,
                             float* means, float* logs, int capacity, float scale) {
  const int lane = threadIdx.x, first = blockIdx.x * kSplitKeys, split = blockIdx.y * gridDim.x + blockIdx.x;
  const int count = min(min(*used, capacity) - first, kSplitKeys);
  float score = lane < count ? 0 : -INFINITY;
  for (int d = 0; d < kDepth && lane < count; ++d)
    score += float(q[blockIdx.y * kDepth + d]) * float(k[(first + lane) * kDepth + d]);
  score *= scale;
  const float top = warp_max(score);
  const float p = __expf(score - top);
  float sum = 0, total = 0;
  for (int key = 0; key < count; ++key) {
    const float weight = __shfl_sync(~0u, p, key);
    sum += weight * float(v[(first + key) * kDepth + lane]);
    total += weight;
  }
  means[split * kDepth + lane] = count > 0 ? sum / total : 0;
  if (lane == 0) logs[split] = count > 0 ? top + __logf(total) : -INFINITY;
}

// Weights the splits of a head by their log-sum-exps.
__global__ void merge_splits(const float* means, const float* logs, float* y, int splits) {
  const int first = blockIdx.x * splits;
  const float top = warp_max(threadIdx.x < splits ? logs[first + threadIdx.x] : -INFINITY);
  float sum = 0, total = 0;
  for (int split = 0; split < splits; ++split) {
    const float weight = __expf(logs[first + split] - top);
    sum += weight * means[(first + split) * kDepth + threadIdx.x];
    total += weight;
  }
  y[blockIdx.x * kDepth + threadIdx.x] = top == -INFINITY ? 0 : sum / total;
}
