// [M, K] by the transpose of [N, K] on tensor cores.
#include "kernels/cuda/device/tile_product.cuh"

namespace tpcheck::cuda {

TPCHECK_MMA_KERNELS(bf16_bf16, Bf16Unit, false)
TPCHECK_MMA_KERNELS(f16_f16, F16Unit, false)
TPCHECK_MMA_KERNELS(tf32_tf32, Tf32Unit, false)
TPCHECK_MMA_KERNELS(i8_i8, I8I8Unit, false)
TPCHECK_MMA_KERNELS(i8_u8, I8U8Unit, false)
TPCHECK_MMA_KERNELS(u8_i8, U8I8Unit, false)
TPCHECK_MMA_KERNELS(u8_u8, U8U8Unit, false)

}  // namespace tpcheck::cuda
