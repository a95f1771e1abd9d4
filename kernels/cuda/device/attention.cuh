#pragma once

#include "kernels/cuda/device/attention_arguments.h"
#include "kernels/cuda/device/scalars.cuh"

// What the attention kernels share. Proofs rely on exactly this:
//   - a logit is one FMA of a dot product, the scale and the mask;
//   - the maximum is subtracted before a logit goes to base 2;
//   - each block of 32 keys is added from zero, and then to the rescaled sum by one FMA; up to 8 such sums are merged;
//   - probabilities are rounded before they are normalised, and the divisor adds the unrounded ones.
namespace tpcheck::cuda {

// The part of the result that a block computes: some queries of one head, and some columns.
class AttentionPart {
 public:
  // Under `causal` the last queries have most to do, so they go first.
  __device__ AttentionPart(const AttentionArguments& attention, int queries, int columns) : attention_(attention) {
    const unsigned slabs = (attention.width + columns - 1) / columns;
    const unsigned bands = (attention.queries + queries - 1) / queries;
    const unsigned head = blockIdx.x / slabs / bands;
    first_query = static_cast<int>(bands - 1 - blockIdx.x / slabs % bands) * queries;
    first_column = static_cast<int>(blockIdx.x % slabs) * columns;
    offsets = attention.heads[head];
    result_ = attention.result + int64_t{head} * attention.queries * attention.width;
  }

  __device__ float* result_row(int query) const { return result_ + int64_t{query} * attention_.width; }

  // All later keys are hidden from this query.
  __device__ int keys_for(int query) const { return min(attention_.keys, query + attention_.lookahead + 1); }

  // What is added to a score, and -inf for a hidden key.
  __device__ float bias(int query, int key) const {
    if (key >= keys_for(query)) return -INFINITY;
    const Array& mask = attention_.mask.array;
    if (!mask.data) return 0;
    const int64_t index = offsets.mask + query * attention_.mask.pitch + key * attention_.mask_stride;
    if (mask.type == Scalar::Bool) return static_cast<const uint8_t*>(mask.data)[index] ? 0 : -INFINITY;
    return static_cast<const float*>(mask.data)[index];
  }

  int first_query;
  int first_column;
  HeadOffsets offsets;

 private:
  const AttentionArguments& attention_;
  float* result_;
};

// e^(logit - top), for a logit that is at most `top`. While no key is visible, both are -inf and this is 0.
__device__ inline float exponential(float logit, float top) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"((logit - (top == -INFINITY ? 0 : top)) * 1.44269504f));
  return result;
}

// A row with no visible key is zeros.
template <class T>
__device__ T normalised(T sum, float divisor) {
  return divisor == 0 ? 0 : sum / divisor;
}

// Over each group of kLanes neighbouring lanes.
template <int kLanes>
__device__ float lanes_maximum(float x) {
  for (int distance = 1; distance < kLanes; distance *= 2) x = fmaxf(x, __shfl_xor_sync(~0U, x, distance));
  return x;
}

template <int kLanes>
__device__ float lanes_sum(float x) {
  for (int distance = 1; distance < kLanes; distance *= 2) x += __shfl_xor_sync(~0U, x, distance);
  return x;
}

}  // namespace tpcheck::cuda
