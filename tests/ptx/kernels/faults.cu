// Faulty kernels. The comment that names a kernel is on the line which its finding must give.
#include <cuda_bf16.h>

#include <cassert>

#define KERNEL(name) extern "C" __global__ void name(const int* in, int* out)

KERNEL(past_end) {
  out[threadIdx.x] = in[threadIdx.x + 1];  // past_end
}

KERNEL(before_start) {
  (out - 1)[threadIdx.x] = 0;  // before_start
}

KERNEL(in_header) {
  out[threadIdx.x] = __ldg(in + threadIdx.x + 1);  // in_header
}

KERNEL(null_pointer) {
  const int* nowhere = reinterpret_cast<const int*>(static_cast<size_t>(in[0]));
  out[threadIdx.x] = nowhere[2];  // null_pointer
}

KERNEL(shared_overrun) {
  __shared__ int first[63];
  __shared__ int second[64];
  second[threadIdx.x] = 2;
  first[threadIdx.x] = 1;  // shared_overrun
  __syncthreads();
  out[threadIdx.x] = first[in[1]] + second[in[2]];
}

KERNEL(dynamic_overrun) {
  extern __shared__ int staged[];
  staged[threadIdx.x] = 1;  // dynamic_overrun
}

KERNEL(local_overrun) {
  int table[8];
  for (int i = 0; i < 8; ++i) table[i] = in[i];
  out[threadIdx.x] = table[in[threadIdx.x] * 100];  // local_overrun
}

KERNEL(misaligned) {
  out[threadIdx.x] = *reinterpret_cast<const long long*>(in + 1) >> in[0];  // misaligned
}

KERNEL(writes_input) {
  const_cast<int*>(in)[0] = 1;  // writes_input
}

KERNEL(reads_output) {
  out[threadIdx.x] += 1;  // reads_output
}

KERNEL(accumulates) {
  atomicAdd(out, 1);  // accumulates
}

KERNEL(unwritten_shared) {
  __shared__ int tile[64];
  __shared__ int moved[64];
  if (threadIdx.x < 60) tile[threadIdx.x] = 1;
  __syncthreads();
  moved[threadIdx.x] = tile[63 - threadIdx.x];  // unwritten_shared
  __syncthreads();
  out[threadIdx.x] = 3 * moved[threadIdx.x ^ 32];
}

KERNEL(undefined_index) {
  const int index = out[threadIdx.x];  // undefined_index
  out[threadIdx.x] = in[index % 4];
}

KERNEL(undefined_branch) {
  const int count = out[0];  // undefined_branch
  for (int i = 0; i < count; ++i) __syncthreads();
}

KERNEL(exited_lane) {
  if (threadIdx.x >= 20) return;
  out[threadIdx.x] = __shfl_down_sync(~0u, in[threadIdx.x], 1);  // exited_lane
}

KERNEL(missing_lanes) {
  int value = in[threadIdx.x];
  if (threadIdx.x < 16) value = __shfl_sync(~0u, value, 0);  // missing_lanes
  __syncthreads();
  out[threadIdx.x] = value;
}

KERNEL(asserts) {
  assert(in[threadIdx.x] < 40);  // asserts
}

KERNEL(traps) {
  if (in[threadIdx.x] == 5) __trap();  // traps
}

KERNEL(endless) {
  while (static_cast<const volatile int*>(in)[0] == 0) out[0] = 1;  // endless
}
