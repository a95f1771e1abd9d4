#pragma once

#include <cstddef>

#include "numeric/library.h"

namespace tpcheck {

// SLEEF's value of `function` at `count` arguments, a multiple of 4. Needs AVX2 and FMA.
void library_values_avx2(Library function, const double* arguments, double* values, size_t count);
// The same bits, for a multiple of 8. Needs AVX-512.
void library_values_avx512(Library function, const double* arguments, double* values, size_t count);

}  // namespace tpcheck
