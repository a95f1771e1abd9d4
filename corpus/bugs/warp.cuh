#pragma once

// Each source here holds both forms of its kernel: -DFAULTY gives the one with the bug. -DOTHER_ORDER takes elements
// and lanes the other way round, which changes every sum and must change no verdict.
#ifdef FAULTY
constexpr bool kFaulty = true;
#else
constexpr bool kFaulty = false;
#endif
#ifdef OTHER_ORDER
constexpr bool kOtherOrder = true;
#else
constexpr bool kOtherOrder = false;
#endif

// The index that takes turn `i` of `count`.
__device__ inline int nth(int i, int count) { return kOtherOrder ? count - 1 - i : i; }

template <class Merge>
__device__ float across_warp(float value, Merge merge) {
  for (int i = 0; i < 5; ++i) value = merge(value, __shfl_xor_sync(~0u, value, 16 >> nth(i, 5)));
  return value;
}

// Of `term(i)` for each i below `count`, by the lanes of one warp.
template <class Term>
__device__ float warp_sum(int count, Term term) {
  float sum = 0;
  for (int i = threadIdx.x; i < count; i += 32) sum += term(nth(i, count));
  return across_warp(sum, [](float a, float b) { return a + b; });
}

template <class Term>
__device__ float warp_max(int count, Term term) {
  float top = -INFINITY;
  for (int i = threadIdx.x; i < count; i += 32) top = fmaxf(top, term(nth(i, count)));
  return across_warp(top, [](float a, float b) { return fmaxf(a, b); });
}

template <class T>
__device__ float warp_dot(const T* a, const T* b, int count) {
  return warp_sum(count, [&](int i) { return float(a[i]) * float(b[i]); });
}

// Calls `body(i)` in the thread that has element i of `count`, if there is one.
template <class Body>
__device__ void with_element(int count, Body body) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) body(nth(i, count));
}
