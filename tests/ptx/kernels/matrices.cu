// D = A B + C through wmma, and a tiled matrix product through cp.async, ldmatrix and mma.
#include <cuda_bf16.h>
#include <cuda_pipeline.h>
#include <mma.h>

using namespace nvcuda::wmma;

// Each block has its own matrices. All are row-major, or all column-major.
template <int M, int N, int K, typename Factor, typename Stored, typename Sum, bool RowMajor>
__device__ void multiply(const Stored* a, const Stored* b, const Sum* c, Sum* d) {
  using Layout = std::conditional_t<RowMajor, row_major, col_major>;
  fragment<matrix_a, M, N, K, Factor, Layout> left;
  fragment<matrix_b, M, N, K, Factor, Layout> right;
  fragment<accumulator, M, N, K, Sum> sums;
  const layout_t layout = RowMajor ? mem_row_major : mem_col_major;
  load_matrix_sync(left, a + blockIdx.x * M * K, RowMajor ? K : M);
  load_matrix_sync(right, b + blockIdx.x * K * N, RowMajor ? N : K);
  load_matrix_sync(sums, c + blockIdx.x * M * N, RowMajor ? N : M, layout);
  mma_sync(sums, left, right, sums);
  store_matrix_sync(d + blockIdx.x * M * N, sums, RowMajor ? N : M, layout);
}

#define KERNEL(name, M, N, K, Factor, Stored, Sum)                                                                \
  extern "C" __global__ void name##_##M##_##N(const Stored* a, const Stored* b, const Sum* c, Sum* d, int rows) { \
    rows ? multiply<M, N, K, Factor, Stored, Sum, true>(a, b, c, d)                                               \
         : multiply<M, N, K, Factor, Stored, Sum, false>(a, b, c, d);                                             \
  }
#define KERNELS(name, Factor, Sum)              \
  KERNEL(name, 16, 16, 16, Factor, Factor, Sum) \
  KERNEL(name, 32, 8, 16, Factor, Factor, Sum)  \
  KERNEL(name, 8, 32, 16, Factor, Factor, Sum)

KERNELS(f16_f32, __half, float)
KERNELS(f16_f16, __half, __half)
KERNELS(bf16_f32, __nv_bfloat16, float)
KERNELS(i8_i32, signed char, int)
KERNEL(tf32_f32, 16, 16, 8, precision::tf32, float, float)
KERNEL(f64_f64, 8, 8, 4, double, double, double)

// C[m, 16] = A[m, k] B[k, 16] for m <= 16, by one warp. The tile's rows from m on are never filled. With
// `stored_rows` greater than m, they reach the result.
extern "C" __global__ void tiled(const __nv_bfloat16* a, const __nv_bfloat16* b, float* c, int m, int k,
                                 int stored_rows) {
  __shared__ alignas(16) __nv_bfloat16 tiles[2][16][24];
  const int row = threadIdx.x % 16;
  const int column = threadIdx.x / 16 * 8;
  float sums[2][4] = {};
  for (int start = 0; start < k; start += 16) {
    if (row < m) __pipeline_memcpy_async(&tiles[0][row][column], a + row * k + start + column, 16);
    __pipeline_memcpy_async(&tiles[1][row][column], b + (start + row) * 16 + column, 16);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncwarp();
    unsigned x[4];
    unsigned y[4];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                 : "l"(__cvta_generic_to_shared(&tiles[0][row][column])));
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(y[0]), "=r"(y[1]), "=r"(y[2]), "=r"(y[3])
                 : "l"(&tiles[1][row][column]));
    for (int n = 0; n < 2; ++n) {
      asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, "
          "%2, %3};"
          : "+f"(sums[n][0]), "+f"(sums[n][1]), "+f"(sums[n][2]), "+f"(sums[n][3])
          : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[2 * n]), "r"(y[2 * n + 1]));
    }
    __syncwarp();
  }
  for (int i = 0; i < 8; ++i) {
    const int r = threadIdx.x / 4 + i % 4 / 2 * 8;
    if (r < stored_rows) c[r * 16 + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2] = sums[i / 4][i % 4];
  }
}
