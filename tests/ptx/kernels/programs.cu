// Correct kernels, which use the language and its libraries widely. Each reads and writes one int for each thread.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_pipeline.h>

#include <cstdio>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

namespace cg = cooperative_groups;

#define KERNEL(name) extern "C" __global__ void name(const int* in, int* out)

constexpr int kThreads = 128;

__device__ int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ int square(int n) { return n * n; }
__device__ int (*functions[2])(int) = {fibonacci, square};

KERNEL(calls) { out[thread()] = functions[thread() % 2](in[thread()] % 12); }

KERNEL(collatz) {
  int steps = 0;
  for (long long n = in [thread()] + 1; n != 1; ++steps) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
  out[thread()] = steps + __popc(__ballot_sync(~0u, true));
}

__constant__ short primes[5] = {2, 3, 5, 7, -11};
__device__ int hundred = 100;
__device__ int* indirect = &hundred;

struct Padded {
  char tag;
  double weight;
};

__device__ __noinline__ Padded heavier(Padded item, const int* by) { return {item.tag, item.weight + *by}; }

KERNEL(spaces) {
  __shared__ int tile[kThreads];
  int table[16];
  for (int i = 0; i < 16; ++i) table[(i + in[thread()]) % 16] = i;
  tile[threadIdx.x] = 1000;
  const int* anywhere = thread() % 3 == 0 ? &table[3] : thread() % 3 == 1 ? &tile[threadIdx.x] : indirect;
  const Padded item = heavier({1, 2.0}, anywhere);
  if (thread() == 0) printf("%d\n", item.tag);
  out[thread()] = item.tag + static_cast<int>(item.weight) + primes[in[thread()] % 5] + __isShared(anywhere);
}

KERNEL(block_sum) {
  using Reduce = cub::BlockReduce<int, kThreads>;
  __shared__ Reduce::TempStorage storage;
  __shared__ int total;
  const int sum = Reduce(storage).Sum(in[thread()], 100);
  if (threadIdx.x == 0) total = sum;
  __syncthreads();
  out[thread()] = total;
}

KERNEL(block_scan) {
  using Scan = cub::BlockScan<int, kThreads>;
  __shared__ Scan::TempStorage storage;
  Scan(storage).InclusiveSum(in[thread()], out[thread()]);
}

KERNEL(block_sort) {
  using Sort = cub::BlockRadixSort<int, kThreads, 1>;
  __shared__ Sort::TempStorage storage;
  int keys[1] = {in[thread()]};
  Sort(storage).Sort(keys);
  out[thread()] = keys[0];
}

// Tiles of eight threads, of which every other one takes a different branch.
KERNEL(tiles) {
  const auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  out[thread()] = tile.meta_group_rank() % 2 == 0
                      ? cg::reduce(tile, in[thread()], cg::plus<int>())
                      : static_cast<int>(cg::reduce(tile, static_cast<float>(in[thread()]), cg::greater<float>()));
}

KERNEL(wide_tiles) {
  out[thread()] = cg::reduce(cg::tiled_partition<64>(cg::this_thread_block()), in[thread()], cg::plus<int>());
}

KERNEL(votes) {
  const int odd = in[thread()] % 2;
  out[thread()] = __syncthreads_count(odd) + 1000 * __popc(__match_any_sync(~0u, odd)) +
                  100000 * __syncthreads_and(in[thread()] >= 0);
}

KERNEL(pipeline) {
  extern __shared__ int staged[];
  __pipeline_memcpy_async(&staged[threadIdx.x], &in[thread()], sizeof(int));
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  out[thread()] = staged[kThreads - 1 - threadIdx.x];
}

KERNEL(small_floats) {
  const float x = in[thread()] % 8;
  const __half2 halves = __hfma2(__floats2half2_rn(x, 1), __float2half2_rn(2), __floats2half2_rn(1, x));
  const __nv_bfloat162 brains = __hmax2(__floats2bfloat162_rn(x, -x), __float2bfloat162_rn(3));
  out[thread()] =
      __low2float(halves) + __high2float(halves) + __low2float(brains) + static_cast<float>(__nv_fp8_e4m3(x));
}

KERNEL(bytes) {
  out[thread()] = __vsubss4(in[thread()] % 100 * 0x01010101, 0x80000102) ^ __vcmpeq4(in[thread()] % 2, 0);
}

// Padding is loaded, moved and computed with, but reaches no result.
KERNEL(padding) {
  __shared__ float partial[32];
  __shared__ uchar4 packed[kThreads];
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = in[thread()];
  packed[threadIdx.x].y = 7;
  __syncthreads();
  float value = static_cast<volatile float*>(partial)[threadIdx.x % 32] * 2;
  value = threadIdx.x % 32 < kThreads / 32 ? value : 0;
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  out[thread()] = value + (reinterpret_cast<volatile unsigned*>(packed)[threadIdx.x] >> 8 & 0xff);
}

// Every thread takes one lock, in a loop that lanes of a warp leave one by one.
extern "C" __global__ void locked(int* lock, volatile int* count) {
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  *count = *count + 1;
  __threadfence();
  atomicExch(lock, 0);
}

// Each block waits until all have started.
extern "C" __global__ void grid_barrier(int* arrived, int* out) {
  if (threadIdx.x == 0) {
    atomicAdd(arrived, 1);
    while (*static_cast<volatile int*>(arrived) < gridDim.x) __nanosleep(10);
  }
  __syncthreads();
  out[thread()] = *arrived;
}

struct Totals {
  unsigned long long sum;
  double half_sum;
  int least;
  unsigned wrapped;
  __half2 counts;
  float rounded_sum;
};

extern "C" __global__ void atomics(const int* in, Totals* totals) {
  atomicAdd(&totals->sum, static_cast<unsigned long long>(in[thread()]) << 30);
  atomicAdd(&totals->half_sum, in[thread()] * 0.5);
  atomicMin(&totals->least, -in[thread()]);
  atomicInc(&totals->wrapped, 9);
  atomicAdd(&totals->counts, __floats2half2_rn(1, 2));
  atomicAdd(&totals->rounded_sum, 1.0f / (1 + in[thread()]));
}

struct Arguments {
  char scale;
  int* out;
  int offsets[3];
};

extern "C" __global__ void by_value(short base, const __grid_constant__ Arguments arguments) {
  const int linear = ((blockIdx.z * gridDim.y + blockIdx.y) * blockDim.z + threadIdx.z) * blockDim.y * blockDim.x +
                     threadIdx.y * blockDim.x + threadIdx.x;
  arguments.out[linear] = base + arguments.scale * linear + arguments.offsets[linear % 3];
}
