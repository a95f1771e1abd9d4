#include <cuda_bf16.h>

struct Moments {
  float count;
  float mean;
  float squares;  // About the mean.
};

__device__ Moments merge(Moments a, Moments b) {
  if (b.count == 0) return a;
  const float count = a.count + b.count;
  const float gap = b.mean - a.mean;
  const float share = b.count / count;
  return {count, a.mean + gap * share, a.squares + b.squares + gap * gap * a.count * share};
}

// One block of two warps for each row.
__global__ void welford_layernorm(const __nv_bfloat16* x, const float* gain, const float* shift, __nv_bfloat16* y,
                                  int n, float eps) {
  __shared__ Moments of_warp[2];
  x += size_t(blockIdx.x) * n;
  y += size_t(blockIdx.x) * n;

  Moments moments = {};
  for (int i = threadIdx.x; i < n; i += blockDim.x) moments = merge(moments, {1, float(x[i]), 0});
  for (int d = 16; d > 0; d /= 2) {
    moments = merge(moments, {__shfl_down_sync(~0u, moments.count, d), __shfl_down_sync(~0u, moments.mean, d),
                              __shfl_down_sync(~0u, moments.squares, d)});
  }
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = moments;
  __syncthreads();
  moments = merge(of_warp[0], of_warp[1]);

  const float scale = rsqrtf(moments.squares / n + eps);
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    y[i] = __nv_bfloat16((float(x[i]) - moments.mean) * scale * gain[i] + shift[i]);
  }
}
