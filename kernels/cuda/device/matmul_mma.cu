// [M, K] by [K, N] on tensor cores.
#include "kernels/cuda/device/tile_product.cuh"

namespace tpcheck::cuda {

TPCHECK_MMA_KERNELS(bf16_bf16, Bf16Unit, true)
TPCHECK_MMA_KERNELS(f16_f16, F16Unit, true)

}  // namespace tpcheck::cuda
