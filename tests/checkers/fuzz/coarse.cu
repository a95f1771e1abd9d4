// Kernels that are right, each with one arithmetic that a program must declare.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__global__ void dot_of_halves(const __half2* a, const __half2* b, float* y, int n) {
  float sum = 0;
  for (int i = 0; i < n / 2; ++i) {
    const float2 products = __half22float2(__hmul2(a[i], b[i]));
    sum += products.x + products.y;
  }
  *y = sum;
}

__global__ void rmsnorm_of_halves(const __nv_bfloat16* x, float* y, int n) {
  float sum = 0;
  for (int i = 0; i < n; ++i) sum += __bfloat162float(__hmul(x[i], x[i]));
  for (int i = 0; i < n; ++i) y[i] = __bfloat162float(x[i]) * rsqrtf(sum / n + 1e-5f);
}

// Each block takes a run of the keys of one query, and each thread one element of the head.
__global__ void attend_in_parts(const float* q, const float* k, const float* v, __nv_bfloat16* parts, float* logs,
                                int keys, int run) {
  float top = -INFINITY, divisor = 0, sum = 0;
  for (int key = blockIdx.x * run; key < min(keys, (blockIdx.x + 1) * run); ++key) {
    float score = 0;
    for (int d = 0; d < blockDim.x; ++d) score += q[d] * k[key * blockDim.x + d];
    const float raised = fmaxf(top, score), factor = __expf(top - raised), weight = __expf(score - raised);
    divisor = divisor * factor + weight;
    sum = sum * factor + weight * v[key * blockDim.x + threadIdx.x];
    top = raised;
  }
  parts[blockIdx.x * blockDim.x + threadIdx.x] = __float2bfloat16(sum / divisor);
  if (threadIdx.x == 0) logs[blockIdx.x] = top + __logf(divisor);
}

__global__ void merge_parts(const __nv_bfloat16* parts, const float* logs, float* y, int count) {
  float top = -INFINITY, divisor = 0, sum = 0;
  for (int part = 0; part < count; ++part) top = fmaxf(top, logs[part]);
  for (int part = 0; part < count; ++part) {
    const float weight = __expf(logs[part] - top);
    divisor += weight;
    sum += weight * __bfloat162float(parts[part * blockDim.x + threadIdx.x]);
  }
  y[threadIdx.x] = sum / divisor;
}

// y [16, 8] = a [16, n] times b [8, n], in e4m3 with a scale for each `chunk` of a row.
__global__ void fp8_product(const unsigned* a, const float* a_scales, const unsigned* b, const float* b_scales,
                            float* y, int n, int chunk) {
  const int row = threadIdx.x / 4, quad = threadIdx.x % 4, words = n / 4, chunks = n / chunk;
  float total[4] = {};
  for (int part = 0; part < chunks; ++part) {
    float c[4] = {};
    for (int k = part * chunk / 4 + quad; k < (part + 1) * chunk / 4; k += 8) {
      asm("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
          "{%0, %1, %2, %3};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(a[row * words + k]), "r"(a[(row + 8) * words + k]), "r"(a[row * words + k + 4]),
            "r"(a[(row + 8) * words + k + 4]), "r"(b[row * words + k]), "r"(b[row * words + k + 4]));
    }
    for (int i = 0; i < 4; ++i) {
      total[i] +=
          a_scales == nullptr
              ? c[i]
              : c[i] * (a_scales[(row + i / 2 * 8) * chunks + part] * b_scales[(quad * 2 + i % 2) * chunks + part]);
    }
  }
  for (int i = 0; i < 4; ++i) y[(row + i / 2 * 8) * 8 + quad * 2 + i % 2] = total[i];
}

__device__ float half_exp(float x) {
  unsigned short bits = __half_as_ushort(__float2half(x * 1.44269504f));
  asm("ex2.approx.f16 %0, %0;" : "+h"(bits));
  return __half2float(__ushort_as_half(bits));
}

// A row that is all -inf gives NaN.
__global__ void plain_softmax(const float* x, float* y, int n, bool in_half) {
  float top = -INFINITY, sum = 0;
  for (int i = 0; i < n; ++i) top = fmaxf(top, x[i]);
  for (int i = 0; i < n; ++i) sum += y[i] = in_half ? half_exp(x[i] - top) : expf(x[i] - top);
  for (int i = 0; i < n; ++i) y[i] /= sum;
}

__global__ void half_tanh(const float* x, float* y) {
  unsigned short bits = __half_as_ushort(__float2half(x[threadIdx.x]));
  asm("tanh.approx.f16 %0, %0;" : "+h"(bits));
  y[threadIdx.x] = __half2float(__ushort_as_half(bits));
}

// The variance from the mean of the squares, which may come out below `floor`.
__global__ void one_pass_layernorm(const float* x, float* y, int n, float floor) {
  float sum = 0, squares = 0;
  for (int i = 0; i < n; ++i) sum += x[i], squares += x[i] * x[i];
  const float mean = sum / n, scale = rsqrtf(fmaxf(squares / n - mean * mean, floor) + 1e-5f);
  for (int i = 0; i < n; ++i) y[i] = (x[i] - mean) * scale;
}
