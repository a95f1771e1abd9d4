// y = a times the transpose of b, in tiles of 64 x 32. One warp feeds a ring of stages by tensor copies, and a
// warpgroup multiplies. The two blocks of a cluster have the same columns, so each fetches half of b for both.
#include <cuda.h>

#include <cstdint>

constexpr int kStages = 2;
constexpr int kDepth = 64;
constexpr int kBytesOfA = 64 * kDepth * 2;
constexpr int kBytesOfB = 32 * kDepth * 2;

__device__ uint32_t shared(const void* pointer) { return static_cast<uint32_t>(__cvta_generic_to_shared(pointer)); }

// Lines of 128 bytes, swizzled, in groups of eight.
__device__ uint64_t descriptor(const void* tile) {
  return uint64_t{1} << 62 | uint64_t{64} << 32 | shared(tile) >> 4 & 0x3fff;
}

#define WAIT(barrier, parity)                                                                                    \
  asm volatile(                                                                                                  \
      "{ .reg .pred done; AGAIN: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra AGAIN; }" ::"r"( \
          shared(barrier)),                                                                                      \
      "r"(parity)                                                                                                \
      : "memory")

__device__ void synchronize_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

__global__ void __cluster_dims__(2) __launch_bounds__(160)
    hopper_matmul(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, float* y, int m, int n,
                  int k) {
  __shared__ alignas(1024) char tiles_of_a[kStages][kBytesOfA];
  __shared__ alignas(1024) char tiles_of_b[kStages][kBytesOfB];
  __shared__ uint64_t full[kStages], empty[kStages];
  const int top = blockIdx.x * 64;
  const int left = blockIdx.y * 32;
  const int rounds = (k + kDepth - 1) / kDepth;
  for (int stage = 0; stage < kStages && threadIdx.x == 0; ++stage) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(shared(&full[stage])));
    asm volatile("mbarrier.init.shared.b64 [%0], 2;" ::"r"(shared(&empty[stage])));
  }
  asm volatile("fence.mbarrier_init.release.cluster;");
  synchronize_cluster();

  if (threadIdx.x == 128) {
    const int half = blockIdx.x % 2;
    for (int round = 0; round < rounds; ++round) {
      const int stage = round % kStages;
      const uint32_t barrier = shared(&full[stage]);
      WAIT(&empty[stage], (round / kStages + 1) % 2);
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(kBytesOfA + kBytesOfB)
                   : "memory");
      asm volatile(
          "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::
              "r"(shared(tiles_of_a[stage])),
          "l"(&a), "r"(round * kDepth), "r"(top), "r"(barrier)
          : "memory");
      asm volatile(
          "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, "
          "{%2, %3}], [%4], %5;" ::"r"(shared(tiles_of_b[stage] + half * kBytesOfB / 2)),
          "l"(&b), "r"(round * kDepth), "r"(left + 16 * half), "r"(barrier), "h"(uint16_t{3})
          : "memory");
    }
  } else if (threadIdx.x < 128) {
    float d[16] = {};
    for (int round = 0; round < rounds; ++round) {
      const int stage = round % kStages;
      WAIT(&full[stage], round / kStages % 2);
      asm volatile("wgmma.fence.sync.aligned;");
      for (int step = 0; step < kDepth / 16; ++step) {
        asm volatile(
            "wgmma.mma_async.sync.aligned.m64n32k16.f32.bf16.bf16 "
            "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15}, %16, %17, 1, 1, 1, 0, 0;"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7]),
              "+f"(d[8]), "+f"(d[9]), "+f"(d[10]), "+f"(d[11]), "+f"(d[12]), "+f"(d[13]), "+f"(d[14]), "+f"(d[15])
            : "l"(descriptor(tiles_of_a[stage] + 32 * step)), "l"(descriptor(tiles_of_b[stage] + 32 * step))
            : "memory");
      }
      asm volatile("wgmma.commit_group.sync.aligned;");
      asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
      if (threadIdx.x < 2) {
        asm volatile(
            "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1; mbarrier.arrive.shared::cluster.b64 _, "
            "[remote]; }" ::"r"(shared(&empty[stage])),
            "r"(threadIdx.x)
            : "memory");
      }
    }
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      asm volatile("" : "+f"(d[i])::"memory");
      const int row = top + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + i / 2 % 2 * 8;
      const int column = left + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2;
      if (row < m && column < n) y[row * n + column] = d[i];
    }
  }
  __syncwarp();
  synchronize_cluster();  // The other block may still arrive at this one's barriers.
}
