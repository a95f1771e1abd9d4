#include "numeric/vectorized.h"

#include <hwy/targets.h>

#include <algorithm>
#include <atomic>

namespace tpcheck {
namespace {

std::atomic<VectorWidth> limit = VectorWidth::Avx512;

VectorWidth detect() {
  const int64_t targets = hwy::SupportedTargets();
  if ((targets & HWY_AVX3) != 0) return VectorWidth::Avx512;
  return (targets & HWY_AVX2) != 0 ? VectorWidth::Avx2 : VectorWidth::Portable;
}

}  // namespace

VectorWidth vector_width() {
  static const VectorWidth detected = detect();
  return std::min(detected, limit.load());
}

void limit_vector_width(VectorWidth widest) {
  vector_width();  // What the CPU has is found while nothing is disabled.
  limit = widest;
  hwy::DisableTargets((widest < VectorWidth::Avx512 ? HWY_AVX3 : 0) | (widest < VectorWidth::Avx2 ? HWY_AVX2 : 0));
}

}  // namespace tpcheck
