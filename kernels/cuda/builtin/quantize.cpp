#include "kernels/cuda/builtin/families.h"

namespace tpcheck::cuda {

Value schedule(Step&, const op::Quantize&) { TPCHECK_UNREACHABLE(); }

}  // namespace tpcheck::cuda
