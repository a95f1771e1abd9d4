#include "kernels/rdu/machine/matrix_unit.h"

#include <cmath>

#include "numeric/vectorized.h"

namespace tpcheck::rdu {
namespace {

constexpr int kLanes = 16;

float separately(float a, float b, float sum) { return a * b + sum; }
float fused(float a, float b, float sum) { return std::fma(a, b, sum); }
int32_t wrapping(int32_t a, int32_t b, int32_t sum) {
  return static_cast<int32_t>(static_cast<uint32_t>(a * b) + static_cast<uint32_t>(sum));
}

// The sums of a few rows stay in registers. The lanes past the last column multiply padding, and are never stored.
template <class T, T (*kStep)(T, T, T), int kRows>
void multiply_rows(const Tile<T>& a, const Tile<T>& b, Tile<T>& sums, int first_row) {
  for (int column = 0; column < b.columns; column += kLanes) {
    T held[kRows][kLanes];
    for (int row = 0; row < kRows; ++row) {
      for (int lane = 0; lane < kLanes; ++lane) held[row][lane] = sums[first_row + row][column + lane];
    }
    for (int k = 0; k < a.columns; ++k) {
      const T* factors = b[k] + column;
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        const T factor = a[first_row + row][k];
#pragma omp simd
        for (int lane = 0; lane < kLanes; ++lane) held[row][lane] = kStep(factor, factors[lane], held[row][lane]);
      }
    }
    for (int row = 0; row < kRows; ++row) {
      for (int lane = 0; lane < kLanes; ++lane) sums[first_row + row][column + lane] = held[row][lane];
    }
  }
}

template <class T, T (*kStep)(T, T, T), int kRows>
void multiply_tiles(const Tile<T>& a, const Tile<T>& b, Tile<T>& sums) {
  int row = 0;
  for (; row + kRows <= a.rows; row += kRows) multiply_rows<T, kStep, kRows>(a, b, sums, row);
  for (; row < a.rows; ++row) multiply_rows<T, kStep, 1>(a, b, sums, row);
}

// Half of the vector registers hold sums.
template <class T, T (*kStep)(T, T, T)>
void multiply(const Tile<T>& a, const Tile<T>& b, Tile<T>& sums) {
  if (vector_width() == VectorWidth::Avx512) return vectorized<multiply_tiles<T, kStep, 8>>()(a, b, sums);
  vectorized<multiply_tiles<T, kStep, 4>>()(a, b, sums);
}

}  // namespace

void multiply_add(Multiplier multiplier, const Tile<float>& a, const Tile<float>& b, Tile<float>& sums) {
  (multiplier == Multiplier::Matrix ? multiply<float, separately> : multiply<float, fused>)(a, b, sums);
}

void multiply_add(const Tile<int32_t>& a, const Tile<int32_t>& b, Tile<int32_t>& sums) {
  multiply<int32_t, wrapping>(a, b, sums);
}

}  // namespace tpcheck::rdu
