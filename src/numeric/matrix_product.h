#pragma once

#include <cstdint>

// Plain matrix products on one thread. Unlike a BLAS they have one order of additions, so AVX2 and AVX-512 give the
// same bits, and they bring no threads or settings into a host process.
namespace tpcheck {

// The terms of a sum are added in order in runs of this length, and then the runs are.
inline constexpr int64_t kTermsOfRun = 256;

// The most roundings that a term of such a sum passes through, its product's included.
constexpr int64_t roundings_in_product(int64_t terms) {
  return (terms < kTermsOfRun ? terms : kTermsOfRun) + terms / kTermsOfRun + 2;
}

template <class T>
struct MatrixView {
  const T* first;
  int64_t down;  // The steps to the next row and the next column.
  int64_t across = 1;
};

struct ProductSize {
  int64_t rows;
  int64_t columns;
  int64_t terms;
};

// Adds a b to the packed rows of `sum`.
void add_product(MatrixView<double> a, MatrixView<double> b, ProductSize size, double* sum);
void add_product(MatrixView<float> a, MatrixView<float> b, ProductSize size, float* sum);

}  // namespace tpcheck
