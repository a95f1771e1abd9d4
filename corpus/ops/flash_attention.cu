#include <cuda_bf16.h>

#include <cstdint>

using bf16 = __nv_bfloat16;

__device__ uint32_t pack(float low, float high) {
  const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
  return reinterpret_cast<const uint32_t&>(pair);
}

__device__ void mma(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// One warp for 16 queries of a head of 16 elements. A lane has rows g and g + 8 of each fragment, and columns c, c + 1.
__global__ void flash_attention(const bf16* q, const bf16* k, const bf16* v, bf16* y, int n, float scale_log2) {
  const int g = threadIdx.x / 4, c = threadIdx.x % 4 * 2, first = blockIdx.x * 16, head = blockIdx.y * n * 16;
  const auto at = [&](const bf16* x, int row, int column) { return row < n ? float(x[head + row * 16 + column]) : 0; };
  const auto across = [&](const bf16* x, int row, int column) {
    return pack(at(x, row, column), at(x, row, column + 1));
  };
  const auto down = [&](int row, int column) { return pack(at(v, row, column), at(v, row + 1, column)); };
  uint32_t queries[4];
  for (int i = 0; i < 4; ++i) queries[i] = across(q, first + g + i % 2 * 8, c + i / 2 * 8);

  float top[2] = {-INFINITY, -INFINITY}, total[2] = {}, sums[2][4] = {};
  for (int key = 0; key <= first; key += 16) {
    float s[2][4] = {};
    for (int j = 0; j < 2; ++j) mma(s[j], queries, across(k, key + 8 * j + g, c), across(k, key + 8 * j + g, c + 8));
    for (int h = 0; h < 2; ++h) {
      float next = top[h];
      for (int i = 0; i < 4; ++i) {
        float& score = s[i / 2][2 * h + i % 2];
        if (key + i / 2 * 8 + c + i % 2 > first + g + 8 * h) score = -INFINITY;
        next = fmaxf(next, score);
      }
      for (int distance = 1; distance < 4; distance *= 2) next = fmaxf(next, __shfl_xor_sync(~0u, next, distance));
      const float rescale = exp2f((top[h] - next) * scale_log2);
      top[h] = next;
      total[h] *= rescale;
      for (int i = 0; i < 4; ++i) {
        float& score = s[i / 2][2 * h + i % 2];
        score = exp2f((score - next) * scale_log2);
        total[h] += score;
        sums[i / 2][2 * h + i % 2] *= rescale;
      }
    }
    uint32_t p[4];
    for (int i = 0; i < 4; ++i) p[i] = pack(s[i / 2][i % 2 * 2], s[i / 2][i % 2 * 2 + 1]);
    for (int j = 0; j < 2; ++j) mma(sums[j], p, down(key + c, 8 * j + g), down(key + c + 8, 8 * j + g));
  }
  for (int h = 0; h < 2; ++h) {
    for (int distance = 1; distance < 4; distance *= 2) total[h] += __shfl_xor_sync(~0u, total[h], distance);
    const int row = first + g + 8 * h;
    for (int i = 0; i < 4 && row < n; ++i)
      y[head + row * 16 + i / 2 * 8 + c + i % 2] = sums[i / 2][2 * h + i % 2] / total[h];
  }
}
