#include <cuda_bf16.h>

#include "warp.cuh"

__global__ void scan_step(const float* a, const float* x, float* h, int n) {
  with_element(n, [&](int i) {
    const float next = kOtherOrder ? x[i] + __fmul_rn(h[i], a[i]) : fmaf(a[i], h[i], x[i]);
    h[i] = kFaulty ? float(__nv_bfloat16(next)) : next;
  });
}
