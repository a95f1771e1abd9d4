#include "kernels/cuda/builtin/families.h"

namespace tpcheck::cuda {

Value schedule(Step&, const op::Attention&) { TPCHECK_UNREACHABLE(); }

}  // namespace tpcheck::cuda
