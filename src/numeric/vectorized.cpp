#include "numeric/vectorized.h"

#include <hwy/targets.h>

#include <algorithm>

namespace tpcheck {
namespace {

VectorWidth detect() {
  const int64_t targets = hwy::SupportedTargets();
  if ((targets & HWY_AVX3) != 0) return VectorWidth::Avx512;
  return (targets & HWY_AVX2) != 0 ? VectorWidth::Avx2 : VectorWidth::Portable;
}

const VectorWidth kDetected = detect();

}  // namespace

std::atomic<VectorWidth> detail::vector_width = kDetected;

void limit_vector_width(VectorWidth widest) {
  detail::vector_width = std::min(kDetected, widest);
  hwy::DisableTargets((widest < VectorWidth::Avx512 ? HWY_AVX3 : 0) | (widest < VectorWidth::Avx2 ? HWY_AVX2 : 0));
}

}  // namespace tpcheck
