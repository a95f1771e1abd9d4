// As library_avx2.cpp, with -mavx512f.
#include "numeric/library_vectors.h"

#ifdef __AVX512F__
#include <immintrin.h>
#include <sleef.h>

namespace tpcheck {
namespace {

auto vector_form(Library function) {
  switch (function) {
    case Library::Exp: return Sleef_expd8_u10avx512f;
    case Library::Log: return Sleef_logd8_u10avx512f;
    case Library::Log2: return Sleef_log2d8_u10avx512f;
    case Library::Log1p: return Sleef_log1pd8_u10avx512f;
    case Library::Tanh: return Sleef_tanhd8_u10avx512f;
    case Library::Erf: return Sleef_erfd8_u10avx512f;
    case Library::Erfc: return Sleef_erfcd8_u15avx512f;
    case Library::Sin: return Sleef_sind8_u10avx512f;
    case Library::Cos: break;
  }
  return Sleef_cosd8_u10avx512f;
}

}  // namespace

void library_values_avx512(Library function, const double* arguments, double* values, size_t count) {
  const auto evaluate = vector_form(function);
  for (size_t i = 0; i < count; i += 8) _mm512_storeu_pd(values + i, evaluate(_mm512_loadu_pd(arguments + i)));
}

}  // namespace tpcheck
#endif
