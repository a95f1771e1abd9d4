// Each kernel is correct, unless `omit` leaves out one step of its synchronisation. The comments `omit N` mark the two
// lines that must then be named.
#include <cooperative_groups.h>
#include <cuda_pipeline.h>

#include <cuda/atomic>
#include <cuda/barrier>

#define KERNEL(name) extern "C" __global__ void name(const int* in, int* work, int* out, int omit)

KERNEL(reverse) {
  __shared__ int tile[64];
  for (int round = 0; round < 2; ++round) {
    tile[threadIdx.x] = in[threadIdx.x] + round;  // reverse 1, reverse 2
    if (omit != 1) __syncthreads();
    out[threadIdx.x] = tile[threadIdx.x ^ 32];  // reverse 1, reverse 2
    if (omit != 2) __syncthreads();
  }
}

KERNEL(warp_exchange) {
  __shared__ short tile[64];
  tile[threadIdx.x] = static_cast<short>(in[threadIdx.x]);  // warp_exchange 1, warp_exchange 2
  const unsigned half = threadIdx.x % 32 < 16 ? 0xffff : 0xffff0000;
  if (omit != 1) __syncwarp(omit == 2 ? half : ~0u);
  out[threadIdx.x] = tile[threadIdx.x ^ 16];  // warp_exchange 1, warp_exchange 2
}

// Order passes from lane 0 to lane 2 through lane 1.
KERNEL(relay) {
  __shared__ int value;
  if (threadIdx.x == 0) value = in[5];  // relay 1
  if (threadIdx.x < 2 && omit != 1) __syncwarp(0b011);
  if (threadIdx.x == 1 || threadIdx.x == 2) __syncwarp(0b110);
  if (threadIdx.x == 2) out[0] = value;  // relay 1
}

KERNEL(neighbouring_bytes) {
  __shared__ alignas(16) unsigned char bytes[64];
  if (threadIdx.x < 4) reinterpret_cast<int4*>(bytes)[threadIdx.x] = {};
  __syncthreads();
  bytes[omit == 1 ? threadIdx.x / 2 : threadIdx.x] = threadIdx.x + 1;  // neighbouring_bytes 1
  __syncthreads();
  out[threadIdx.x] = reinterpret_cast<int*>(bytes)[threadIdx.x % 16];
}

KERNEL(same_value) {
  __shared__ int value;
  value = in[omit == 1 ? threadIdx.x / 32 : 7];  // same_value 1
  out[blockIdx.x * 64 + threadIdx.x] = *static_cast<volatile int*>(&value);
}

// Spare threads load what warp 0 then replaces, and store padding to one slot. Only `omit` makes that matter.
KERNEL(dropped_values) {
  __shared__ int tile[33];
  if (threadIdx.x < 32) tile[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  int value = tile[threadIdx.x % 32];  // dropped_values 1
  asm volatile("" : "+r"(value)::"memory");
  tile[min(threadIdx.x, 32)] = value + 1;  // dropped_values 1, dropped_values 2
  __syncthreads();
  if (threadIdx.x < 32 || omit == 1) out[threadIdx.x] = value + tile[omit == 2 ? 32 : 0];
}

// The write comes long after the first read of the buffer.
KERNEL(late_write) {
  int total = 0;
  for (int i = 0; i < 600; ++i) total += static_cast<const int*>(work)[(i * 7 + in[0]) % 64] * i;  // late_write 1
  out[blockIdx.x * 64 + threadIdx.x] = total;
  if (blockIdx.x == 1) work[threadIdx.x + (omit == 1 ? 0 : 64)] = 1;  // late_write 1
}

KERNEL(across_blocks) {
  out[(omit == 1 ? blockIdx.x / 2 : blockIdx.x) * 64 + threadIdx.x] = blockIdx.x;  // across_blocks 1
}

KERNEL(in_place) {
  const int index = blockIdx.x * 64 + threadIdx.x;
  const int value = work[omit == 1 ? index ^ 64 : index ^ 32];  // in_place 1
  __syncthreads();
  work[index] = value + 1;  // in_place 1
}

// As in CUDA's programming guide, with no fence on the side that reads.
KERNEL(last_block) {
  __shared__ bool is_last;
  work[64 + blockIdx.x * 64 + threadIdx.x] = in[threadIdx.x] + 1;  // last_block 1, last_block 2, last_block 3
  if (omit == 3) __threadfence_block();
  if (omit != 1 && omit != 3) __threadfence();
  if (omit != 2) __syncthreads();
  if (threadIdx.x == 0) is_last = atomicAdd(work, 1) == gridDim.x - 1;
  __syncthreads();
  if (!is_last) return;
  int total = 0;
  for (int block = 0; block < gridDim.x; ++block) {
    total += work[64 + block * 64 + threadIdx.x];  // last_block 1, last_block 2, last_block 3
  }
  out[threadIdx.x] = total;
  if (threadIdx.x == 0) work[0] = 0;
}

KERNEL(lock) {
  for (bool done = false; !done;) {
    if (atomicCAS(work, 0, 1) != 0) continue;
    work[1] += 1;  // lock 1
    if (omit != 1) __threadfence();
    atomicExch(work, 0);
    done = true;
  }
}

// Each block waits for the one before it, and reads what all earlier ones wrote.
KERNEL(chain) {
  using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;
  if (threadIdx.x == 0 && blockIdx.x > 0) {
    while (Flag(work[blockIdx.x - 1]).load(cuda::memory_order_acquire) == 0) {
    }
  }
  __syncthreads();
  int total = 1;
  for (int block = threadIdx.x; block < blockIdx.x; block += 64) total += out[block];  // chain 1
  const int sum = __syncthreads_count(total > 0);
  if (threadIdx.x != 0) return;
  out[blockIdx.x] = sum;  // chain 1
  if (omit != 1) Flag(work[blockIdx.x]).store(1, cuda::memory_order_release);
  if (omit == 1) Flag(work[blockIdx.x]).store(1, cuda::memory_order_relaxed);
}

KERNEL(histogram) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;  // histogram 1
  if (omit != 1) __syncthreads();
  atomicAdd(&count, in[threadIdx.x] + 1);  // histogram 1, histogram 2
  if (omit != 2) __syncthreads();
  if (threadIdx.x == 0) atomicAdd(work, count);  // histogram 2
}

KERNEL(scoped_atomic) {
  if (omit == 1) atomicAdd_block(work, 1);  // scoped_atomic 1
  if (omit != 1) atomicAdd(work, 1);
}

// The first read is plain, as in the guide's atomicAdd of doubles.
KERNEL(swap_loop) {
  int old = work[0];
  for (int assumed = -1; assumed != old;) {
    assumed = old;
    old = atomicCAS(work, assumed, assumed + 2);
  }
}

KERNEL(staged) {
  __shared__ int tile[2][64];
  int total = 0;
  for (int round = 0; round < 3; ++round) {
    int* const slot = &tile[round % 2][threadIdx.x];
    __pipeline_memcpy_async(slot, &in[threadIdx.x + round], 4);  // staged 1, staged 2, staged 3
    __pipeline_commit();
    if (round == 0) continue;
    if (omit != 1) __pipeline_wait_prior(1);
    if (omit != 2) __syncthreads();
    total += tile[1 - round % 2][threadIdx.x ^ 32];  // staged 1, staged 2, staged 3
    if (omit != 3) __syncthreads();
  }
  out[threadIdx.x] = total;
}

// Warp 0 fills what warp 1 reads, and named barriers pass it to and fro.
KERNEL(named_barriers) {
  __shared__ int tile[32];
  for (int round = 0; round < 2; ++round) {
    if (threadIdx.x < 32) {
      if (round > 0 && omit != 1) asm volatile("bar.sync 2, 64;" ::: "memory");
      tile[threadIdx.x] = round + 1;  // named_barriers 1
      asm volatile("bar.arrive %0, 64;" ::"r"(3 + round) : "memory");
    } else {
      asm volatile("bar.sync %0, 64;" ::"r"(3 + round) : "memory");
      out[round * 32 + threadIdx.x] = tile[threadIdx.x - 32];  // named_barriers 1
      if (round == 0 && omit != 1) asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
}

// Warp 0 has exited by the time that warp 1 completes their barrier.
KERNEL(early_arrival) {
  __shared__ int tile[32];
  if (threadIdx.x < 32) {
    if (omit == 1) asm volatile("bar.arrive 1, 64;" ::: "memory");
    tile[threadIdx.x] = in[threadIdx.x];  // early_arrival 1
    if (omit != 1) asm volatile("bar.arrive 1, 64;" ::: "memory");
  } else {
    for (int turn = 0; turn < 3; ++turn) asm volatile("bar.sync 2, 32;" ::: "memory");
    asm volatile("bar.sync 1, 64;" ::: "memory");
    out[threadIdx.x] = tile[threadIdx.x - 32];  // early_arrival 1
  }
}

KERNEL(library_barrier) {
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ alignas(16) int tile[64];
  if (threadIdx.x == 0) init(&barrier, 64);
  __syncthreads();
  cuda::memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], cuda::aligned_size_t<4>(4), barrier);  // library_barrier 1
  if (omit != 1) barrier.arrive_and_wait();
  out[threadIdx.x] = tile[threadIdx.x ^ 32];  // library_barrier 1
}

KERNEL(whole_grid) {
  for (int round = 1; round < 3; ++round) {
    work[blockIdx.x * 64 + threadIdx.x] = round;  // whole_grid 1
    if (omit != 1) cooperative_groups::this_grid().sync();
    out[blockIdx.x * 64 + threadIdx.x] = work[(blockIdx.x + 1) % gridDim.x * 64];  // whole_grid 1
    cooperative_groups::this_grid().sync();
  }
}

// Each thread waits for its own copy, and reads its neighbour's.
KERNEL(own_copy) {
  __shared__ int tile[64];
  __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], 4);  // own_copy 1
  __pipeline_commit();
  __pipeline_wait_prior(0);
  work[threadIdx.x] = tile[threadIdx.x];
  if (omit != 1) __syncwarp();
  out[threadIdx.x] = tile[threadIdx.x ^ 1];  // own_copy 1
}

// The last block, by a count in floats, reads a sum to which all have added.
KERNEL(atomic_sum) {
  __shared__ bool is_last;
  auto* const sum = reinterpret_cast<float*>(work);
  asm volatile("red.add.f32 [%0], 1.0;" ::"l"(sum) : "memory");  // atomic_sum 1
  if (omit != 1) __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicAdd(sum + 1, 1.0f) == gridDim.x - 1;
  __syncthreads();
  if (is_last) out[threadIdx.x] = work[0];  // atomic_sum 1
}

// Block 0 resets the sum, and its own terms must not hide that from the other blocks'.
KERNEL(reset_sum) {
  if (omit == 1 && blockIdx.x == 0 && threadIdx.x == 0) work[0] = -1;  // reset_sum 1
  __syncthreads();
  asm volatile("red.add.f32 [%0], 1.0;" ::"l"(work) : "memory");  // reset_sum 1
}

// These end only if nothing is left out.
KERNEL(crossed_barriers) {
  if (threadIdx.x < 32 || omit != 1) {
    asm volatile("bar.sync 1, 64;");  // crossed_barriers 1
  } else {
    asm volatile("bar.sync 2, 64;");  // crossed_barriers 1
  }
}

KERNEL(kept_lock) {
  if (threadIdx.x == 0) {
    while (atomicCAS(work, 0, 1) != 0) __nanosleep(10);  // kept_lock 1
    if (omit != 1) atomicExch(work, 0);
  }
  __syncthreads();  // kept_lock 1
}

// The library's wait counts its tries and reads the clock, so that it never repeats itself.
KERNEL(missing_arrival) {
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (threadIdx.x == 0) init(&barrier, 1 + omit);
  __syncthreads();
  if (threadIdx.x == 0) barrier.arrive_and_wait();  // missing_arrival 1
  __syncthreads();                                  // missing_arrival 1
}

KERNEL(counted_tries) {
  if (threadIdx.x == 0) {
    for (int tries = 0; atomicCAS(work, 0, 1) != 0; ++tries) __nanosleep(tries);  // counted_tries 1
    if (omit != 1) atomicExch(work, 0);
  }
  __syncthreads();  // counted_tries 1
}

// It polls far more often than those, but works in between.
KERNEL(watchful_work) {
  int total = 0;
  for (int i = 0; i < 5000 && *static_cast<volatile int*>(work) == 0; ++i) total += in[i % 64];
  out[threadIdx.x] = total;
}

// Warp 0 polls as often, while warp 1 passes barriers and changes nothing.
KERNEL(long_wait) {
  auto* const is_done = static_cast<volatile int*>(work);
  if (threadIdx.x < 32) {
    for (int tries = 0; *is_done == 0; ++tries) __nanosleep(tries);
  } else {
    for (int i = 0; i < 5000; ++i) asm volatile("bar.sync 1, 32;");
    *is_done = 1;
  }
}
