#pragma once

#include <cstdint>

// The tensor-core instructions. Each Unit's is 32 bytes deep, with the same fragment layout in bytes.
namespace tpcheck::cuda {

inline constexpr int kMmaDepthBytes = 32;

#define TPCHECK_MMA_UNIT(Name, element_bytes, SumType, constraint, instruction)                              \
  struct Name {                                                                                              \
    using Sum = SumType;                                                                                     \
    static constexpr int kBytes = element_bytes;                                                             \
    static __device__ void mma(Sum (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {              \
      asm("mma.sync.aligned." instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
          : constraint(c[0]), constraint(c[1]), constraint(c[2]), constraint(c[3])                           \
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                                   \
    }                                                                                                        \
  };

TPCHECK_MMA_UNIT(Bf16Unit, 2, float, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
TPCHECK_MMA_UNIT(F16Unit, 2, float, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
TPCHECK_MMA_UNIT(Tf32Unit, 4, float, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
TPCHECK_MMA_UNIT(I8I8Unit, 1, int32_t, "+r", "m16n8k32.row.col.s32.s8.s8.s32")
TPCHECK_MMA_UNIT(I8U8Unit, 1, int32_t, "+r", "m16n8k32.row.col.s32.s8.u8.s32")
TPCHECK_MMA_UNIT(U8I8Unit, 1, int32_t, "+r", "m16n8k32.row.col.s32.u8.s8.s32")
TPCHECK_MMA_UNIT(U8U8Unit, 1, int32_t, "+r", "m16n8k32.row.col.s32.u8.u8.s32")

// Half as deep as I8I8Unit.
__device__ inline void mma_i8_depth_16(int32_t (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
  asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a0), "r"(a1), "r"(b));
}

// Starts to copy 16 bytes from global to shared memory. Only the first `bytes` are read, and the rest become zeros.
__device__ inline void copy_async(uint32_t to, uint64_t from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" : : "r"(to), "l"(from), "r"(bytes) : "memory");
}

// Loads four 8 x 16-byte matrices. Lane l gives the address of row l % 8 of matrix l / 8.
template <bool kTransposed>
__device__ void load_matrices(uint32_t (&to)[4], uint32_t row) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(row));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(row));
  }
}

}  // namespace tpcheck::cuda
