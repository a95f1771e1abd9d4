#include <cuda_fp16.h>
#include <mma.h>

namespace wmma = nvcuda::wmma;

// One warp for each 16 x 16 tile of y.
__global__ void wmma_matmul(const __half* a, const __half* b, float* y, int n, int k) {
  const int row = blockIdx.y * 16;
  const int column = blockIdx.x * 16;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, __half, wmma::row_major> a_tile;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, __half, wmma::row_major> b_tile;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums;
  wmma::fill_fragment(sums, 0.0f);
  for (int i = 0; i < k; i += 16) {
    wmma::load_matrix_sync(a_tile, a + row * k + i, k);
    wmma::load_matrix_sync(b_tile, b + i * n + column, n);
    wmma::mma_sync(sums, a_tile, b_tile, sums);
  }
  wmma::store_matrix_sync(y + row * n + column, sums, n, wmma::mem_row_major);
}
