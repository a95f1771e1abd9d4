#include <cuda_fp16.h>

#include <cstdint>

struct BlockQ4 {
  __half scale;
  uint16_t nibbles[8];  // The low ones are values 0 to 15, and the high ones 16 to 31.
};

// The scales follow the codes, at the next multiple of 256 bytes.
__device__ int scales_at(int count) { return (count + 255) / 256 * 256; }

__global__ void scale(const float* x, const float* g, float* h) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  h[i] = x[i] * g[i];
}

// A warp takes a block of 32 values.
__global__ void quantize(const float* h, int8_t* codes, int count) {
  const int i = blockIdx.x * 32 + threadIdx.x;
  float largest = fabsf(h[i]);
  for (int d = 16; d > 0; d /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, d));
  const float scale = largest == 0 ? 1 : largest / 127;
  codes[i] = min(max(__float2int_rn(h[i] / scale), -128), 127);
  if (threadIdx.x == 0) reinterpret_cast<float*>(codes + scales_at(count))[blockIdx.x] = scale;
}

// A warp takes a row, and each lane a block at a time.
__global__ void matvec(const BlockQ4* w, const int8_t* codes, float* y, int count) {
  const float* scales = reinterpret_cast<const float*>(codes + scales_at(count));
  float sum = 0;
  for (int b = threadIdx.x; b < count / 32; b += 32) {
    const BlockQ4& block = w[blockIdx.x * (count / 32) + b];
    const int* words = reinterpret_cast<const int*>(codes) + 8 * b;
    int dot = 0;
    for (int i = 0; i < 4; ++i) {
      const unsigned nibbles = block.nibbles[2 * i] | unsigned(block.nibbles[2 * i + 1]) << 16;
      dot = __dp4a(int(__vsub4(nibbles & 0x0f0f0f0f, 0x08080808)), words[i], dot);
      dot = __dp4a(int(__vsub4(nibbles >> 4 & 0x0f0f0f0f, 0x08080808)), words[i + 4], dot);
    }
    sum += float(block.scale) * scales[b] * dot;
  }
  for (int d = 16; d > 0; d /= 2) sum += __shfl_xor_sync(~0u, sum, d);
  if (threadIdx.x == 0) y[blockIdx.x] = sum;
}
