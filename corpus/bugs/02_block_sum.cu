#include <cuda_fp16.h>

#include "warp.cuh"

struct Weights {
  __half scale, minimum;
  unsigned char nibbles[16];
};

struct Activations {
  __half scale, sum;
  signed char codes[32];
};

// One warp for each row, and one lane for each block.
__global__ void matvec(const Activations* x, const Weights* w, float* y, int blocks) {
  const float total = warp_sum(blocks, [&](int b) {
    const Weights& row = w[blockIdx.x * blocks + b];
    int dot = 0, codes = 0;
#pragma unroll 1
    for (int i = 0; i < 16; ++i) {
      dot += (row.nibbles[i] & 15) * x[b].codes[i] + (row.nibbles[i] >> 4) * x[b].codes[i + 16];
      codes += x[b].codes[i] + x[b].codes[i + 16];
    }
    const float sum = kFaulty ? float(x[b].sum) : float(x[b].scale) * codes;
    return float(row.scale) * float(x[b].scale) * dot + float(row.minimum) * sum;
  });
  if (threadIdx.x == 0) y[blockIdx.x] = total;
}
