#include <cuda_bf16.h>
#include <cuda_fp8.h>

#include "warp.cuh"

__global__ void cast(const __nv_bfloat16* x, float scale, __nv_fp8_storage_t* y, int n) {
  with_element(n, [&](int i) {
    const float scaled = kOtherOrder ? float(x[i]) * (1 / scale) : float(x[i]) / scale;
    y[i] = __nv_cvt_float_to_fp8(scaled, kFaulty ? __NV_NOSAT : __NV_SATFINITE, __NV_E4M3);
  });
}
