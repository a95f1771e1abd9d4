// Q4_0 weights against an int8 activation. A warp takes a row, and each of its lanes one element of every block.
#include <cuda_fp16.h>

#include <cstdint>

struct BlockQ4_0 {
  __half scale;
  uint8_t nibbles[16];
};

struct Code {
  float scale;
  int word;
};

// The lanes of a warp hold one block.
__device__ Code quantized(float value) {
  float largest = fabsf(value);
  for (int step = 16; step > 0; step /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, step));
  const float scale = largest == 0 ? 1 : largest / 127;
  return {scale, max(-128, min(127, __float2int_rn(value / scale)))};
}

// The scales follow the words, at a multiple of 256 bytes.
__device__ float* scales_of(const int8_t* words, int k) { return (float*)(words + (k + 255) / 256 * 256); }

template <class Activation>
__device__ void row_dot(const BlockQ4_0* w, float* y, int k, Activation activation) {
  const int lane = threadIdx.x;
  const int blocks = k / 32;
  float total = 0;
  for (int b = 0; b < blocks; ++b) {
    const BlockQ4_0& block = w[blockIdx.x * blocks + b];
    const Code x = activation(b);
    const int weight = (block.nibbles[lane % 16] >> 4 * (lane / 16) & 15) - 8;
    total = fmaf(__half2float(block.scale) * x.scale, __reduce_add_sync(~0u, weight * x.word), total);
  }
  if (lane == 0) y[blockIdx.x] = total;
}

__global__ void quantize(const float* x, int8_t* words, int k) {
  const Code code = quantized(x[32 * blockIdx.x + threadIdx.x]);
  words[32 * blockIdx.x + threadIdx.x] = code.word;
  if (threadIdx.x == 0) scales_of(words, k)[blockIdx.x] = code.scale;
}

__global__ void matvec(const int8_t* words, const BlockQ4_0* w, float* y, int k) {
  row_dot(w, y, k, [&](int b) { return Code{scales_of(words, k)[b], words[32 * b + threadIdx.x]}; });
}

__global__ void fused_matvec(const float* x, const BlockQ4_0* w, float* y, int k) {
  row_dot(w, y, k, [&](int b) { return quantized(x[32 * b + threadIdx.x]); });
}
