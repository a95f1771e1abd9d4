#include <cuda_fp16.h>

// One warp for each query, and one lane for each of the 32 elements of a head.
__global__ void online_attention(const __half* q, const __half* k, const __half* v, const bool* visible, __half* y,
                                 int queries, int keys, int group, float scale) {
  const int t = blockIdx.x, head = blockIdx.y, d = threadIdx.x;
  const int row = (head * queries + t) * 32 + d;
  const int cache = head / group * keys * 32 + d;
  const float query = float(q[row]) * scale;
  float top = -INFINITY, total = 0;
  float sum = 0;
  for (int s = 0; s <= t + keys - queries; ++s) {
    if (!visible[t * keys + s]) continue;
    float score = query * float(k[cache + s * 32]);
    for (int distance = 16; distance > 0; distance /= 2) score += __shfl_xor_sync(~0u, score, distance);
    const float next = fmaxf(top, score);
    const float rescale = __expf(top - next), p = __expf(score - next);
    sum = float(sum) * rescale + p * float(v[cache + s * 32]);
    total = total * rescale + p;
    top = next;
  }
  y[row] = total > 0 ? float(sum) / total : 0;
}
