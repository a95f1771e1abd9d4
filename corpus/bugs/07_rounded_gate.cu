#include <cuda_bf16.h>

#include "warp.cuh"

__global__ void delta_step(const __nv_bfloat16* v, const __nv_bfloat16* b, float* h, int n) {
  with_element(n, [&](int i) {
    float beta = 1 / (1 + expf(-float(b[i])));
    if (kFaulty) beta = float(__nv_bfloat16(beta));
    h[i] = kOtherOrder ? h[i] - __fmul_rn(h[i] - float(v[i]), beta) : fmaf(beta, float(v[i]) - h[i], h[i]);
  });
}
