#include "kernels/cuda/builtin/families.h"

namespace tpcheck::cuda {

Value schedule(Step&, const op::Rope&) { TPCHECK_UNREACHABLE(); }

}  // namespace tpcheck::cuda
