// Built with -mavx2, since SLEEF declares its vector functions only then. It must call no inline
// function that other files share.
#include "numeric/library_vectors.h"

#ifdef __AVX2__
#include <immintrin.h>
#include <sleef.h>

namespace tpcheck {
namespace {

auto vector_form(Library function) {
  switch (function) {
    case Library::Exp: return Sleef_expd4_u10avx2;
    case Library::Log: return Sleef_logd4_u10avx2;
    case Library::Log2: return Sleef_log2d4_u10avx2;
    case Library::Log1p: return Sleef_log1pd4_u10avx2;
    case Library::Tanh: return Sleef_tanhd4_u10avx2;
    case Library::Erf: return Sleef_erfd4_u10avx2;
    case Library::Erfc: return Sleef_erfcd4_u15avx2;
    case Library::Sin: return Sleef_sind4_u10avx2;
    case Library::Cos: break;
  }
  return Sleef_cosd4_u10avx2;
}

}  // namespace

void library_values_avx2(Library function, const double* arguments, double* values, size_t count) {
  const auto evaluate = vector_form(function);
  for (size_t i = 0; i < count; i += 4) _mm256_storeu_pd(values + i, evaluate(_mm256_loadu_pd(arguments + i)));
}

}  // namespace tpcheck
#endif
