// Second forms of the users' kernels in corpus/ops, for the count of false alarms. Where those share a sum among the
// lanes of a warp, these give each result to one thread, which adds from the last term to the first.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdint>

using bf16 = __nv_bfloat16;

template <class Term>
__device__ float sum_down(int count, Term term) {
  float sum = 0;
#pragma unroll 1
  for (int i = count - 1; i >= 0; --i) sum += term(i);
  return sum;
}

template <class Term>
__device__ float largest(int count, Term term) {
  float top = -INFINITY;
#pragma unroll 1
  for (int i = 0; i < count; ++i) top = fmaxf(top, term(i));
  return top;
}

template <class T>
__device__ void softmax_row(const T* x, T* y, int n) {
  x += blockIdx.x * n;
  const float top = largest(n, [&](int i) { return float(x[i]); });
  const float inverse = 1 / sum_down(n, [&](int i) { return expf(float(x[i]) - top); });
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[blockIdx.x * n + i] = expf(float(x[i]) - top) * inverse;
}

__global__ void softmax_bf16(const bf16* x, bf16* y, int n) { softmax_row(x, y, n); }
__global__ void softmax_f16(const __half* x, __half* y, int n) { softmax_row(x, y, n); }

__global__ void mean(const __half* x, __half* y, int n) {
  y[threadIdx.x] = sum_down(n, [&](int i) { return float(x[threadIdx.x * n + i]); }) * (1.0f / n);
}

__global__ void layernorm(const bf16* x, const float* gain, const float* shift, bf16* y, int n, float eps) {
  x += blockIdx.x * n;
  const float mean = sum_down(n, [&](int i) { return float(x[i]); }) / n;
  const float root = sqrtf(sum_down(n, [&](int i) { return (float(x[i]) - mean) * (float(x[i]) - mean); }) / n + eps);
  for (int i = threadIdx.x; i < n; i += blockDim.x)
    y[blockIdx.x * n + i] = (float(x[i]) - mean) / root * gain[i] + shift[i];
}

__global__ void matmul(const __half* a, const __half* b, float* y, int k) {
  const int row = blockIdx.x, column = threadIdx.x, n = blockDim.x;
  y[row * n + column] = sum_down(k, [&](int i) { return float(a[row * k + i]) * float(b[i * n + column]); });
}

__global__ void rope(const bf16* x, const int* position, bf16* y, float base) {
  const int pairs = blockDim.x / 2, pair = threadIdx.x % pairs, own = blockIdx.x * blockDim.x + threadIdx.x;
  const float angle = position[blockIdx.x] * exp2f(-log2f(base) * pair / pairs);
  const float other = threadIdx.x < pairs ? -float(x[own + pairs]) : float(x[own - pairs]);
  y[own] = other * sinf(angle) + float(x[own]) * cosf(angle);
}

// One column for each thread, in two passes over the keys that `sees`.
template <class Q, class C, class Sees>
__device__ float attend(const Q* q, const C* k, const C* v, int keys, Sees sees) {
  const int depth = blockDim.x;
  const auto score = [&](int key) {
    if (!sees(key)) return -INFINITY;
    return sum_down(depth, [&](int d) { return float(q[d]) * float(k[key * depth + d]); }) / sqrtf(depth);
  };
  const float top = largest(keys, score);
  if (top == -INFINITY) return 0;
  float total = 0;
  const float sum = sum_down(keys, [&](int key) {
    const float p = expf(score(key) - top);
    total += p;
    return p * float(v[key * depth + threadIdx.x]);
  });
  return sum / total;
}

__global__ void attend_causally(const bf16* q, const bf16* k, const bf16* v, bf16* y) {
  const int head = blockIdx.y * gridDim.x * blockDim.x, row = head + blockIdx.x * blockDim.x;
  y[row + threadIdx.x] = attend(q + row, k + head, v + head, blockIdx.x + 1, [](int) { return true; });
}

__global__ void attend_masked(const __half* q, const __half* k, const __half* v, const bool* visible, __half* y,
                              int keys) {
  const int t = blockIdx.x, queries = gridDim.x, row = (blockIdx.y * queries + t) * blockDim.x;
  const int cache = blockIdx.y / 2 * keys * blockDim.x;
  y[row + threadIdx.x] =
      attend(q + row, k + cache, v + cache, t + keys - queries + 1, [&](int key) { return visible[t * keys + key]; });
}

__global__ void attend_cache(const __half* q, const __nv_fp8_e4m3* k, const __nv_fp8_e4m3* v, int used, float* y,
                             int capacity) {
  const int row = blockIdx.x * blockDim.x;
  y[row + threadIdx.x] = attend(q + row, k, v, min(used, capacity), [](int) { return true; });
}

__global__ void delta_step(bf16* s, const float* q, const float* k, const float* v, const float* alpha,
                           const float* beta, float* y) {
  const int depth = blockDim.x, head = blockIdx.x * depth, row = head + threadIdx.x;
  s += row * depth;
  q += head;
  k += head;
  const float a = alpha[blockIdx.x];
  const float c = (v[row] - sum_down(depth, [&](int i) { return float(s[i]) * k[i]; }) * a) * beta[blockIdx.x];
  const float kq = sum_down(depth, [&](int i) { return k[i] * q[i]; });
  y[row] = (kq * c + sum_down(depth, [&](int i) { return float(s[i]) * q[i]; }) * a) / sqrtf(depth);
  for (int i = 0; i < depth; ++i) s[i] = k[i] * c + float(s[i]) * a;
}

// Ranks the logits themselves, and normalises only the chosen ones.
__global__ void route(const bf16* logits, float* weights, int* experts, int count, int k) {
  logits += threadIdx.x * count;
  weights += threadIdx.x * k;
  experts += threadIdx.x * k;
  for (int i = 0; i < count; ++i) {
    const float rank =
        sum_down(count, [&](int j) { return logits[j] > logits[i] || (logits[j] == logits[i] && j < i); });
    if (rank < k) experts[int(rank)] = i;
  }
  const auto term = [&](int place) { return expf(float(logits[experts[place]]) - float(logits[experts[0]])); };
  for (int place = 0; place < k; ++place) weights[place] = term(place) / sum_down(k, term);
}

struct Q4 {
  __half scale;
  uint8_t nibbles[16];
};

// Quantizes each block as it goes, with ties away from zero, and decodes both factors.
__global__ void quantized_matvec(const float* x, const float* gain, const Q4* w, float* y, int blocks) {
  const auto at = [&](int i) { return gain ? x[i] * gain[i] : x[i]; };
  y[threadIdx.x] = sum_down(blocks, [&](int b) {
    const Q4& block = w[threadIdx.x * blocks + b];
    const float scale = largest(32, [&](int i) { return fabsf(at(32 * b + i)); }) / 127;
    return sum_down(32, [&](int i) {
      const float code = scale == 0 ? 0 : fminf(fmaxf(roundf(at(32 * b + i) / scale), -128), 127);
      return code * scale * (((block.nibbles[i % 16] >> 4 * (i / 16) & 15) - 8) * float(block.scale));
    });
  });
}
