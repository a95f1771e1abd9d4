#include <cuda_bf16.h>

__device__ float warp_sum(float value) {
  for (int d = 16; d > 0; d /= 2) value += __shfl_xor_sync(~0u, value, d);
  return value;
}

// A warp takes one row of one head's memory.
__global__ void delta_step(__nv_bfloat16* s, const float* q, const float* k, const float* v, const float* alpha,
                           const float* beta, float* y, int depth) {
  const int head = blockIdx.y;
  const int row = head * depth + blockIdx.x * blockDim.y + threadIdx.y;
  s += size_t(row) * depth;
  q += head * depth;
  k += head * depth;

  float sk = 0, sq = 0, kq = 0;
  for (int i = threadIdx.x; i < depth; i += 32) {
    sk += float(s[i]) * k[i];
    sq += float(s[i]) * q[i];
    kq += k[i] * q[i];
  }
  const float a = alpha[head];
  const float c = beta[head] * (v[row] - a * warp_sum(sk));
  const float o = (a * warp_sum(sq) + c * warp_sum(kq)) * rsqrtf(depth);
  if (threadIdx.x == 0) y[row] = o;
  for (int i = threadIdx.x; i < depth; i += 32) s[i] = __nv_bfloat16(a * float(s[i]) + c * k[i]);
}
