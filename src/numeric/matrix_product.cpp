// For each run of terms, the factors are copied into panels in the order of their use. A few rows of a then stay in the
// first-level cache, a block of b in the second, and the sums of a patch of the result in registers.
#include "numeric/matrix_product.h"

#include <algorithm>
#include <array>
#include <vector>

#include "numeric/lane_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "numeric/matrix_product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tpcheck::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
class Product {
 public:
  static void add(MatrixView<T> a, MatrixView<T> b, ProductSize size, T* sum) {
    thread_local std::vector<Line> left, right;
    for (int64_t top = 0; top < size.rows; top += kBlockRows) {
      const int64_t rows = std::min(kBlockRows, size.rows - top);
      for (int64_t term = 0; term < size.terms; term += kTermsOfRun) {
        const int64_t terms = std::min(kTermsOfRun, size.terms - term);
        const T* of_a = pack<kRows>({a.first + top * a.down + term * a.across, a.across, a.down}, terms, rows, left);
        for (int64_t first = 0; first < size.columns; first += kBlockColumns) {
          const int64_t columns = std::min(kBlockColumns, size.columns - first);
          const T* of_b =
              pack<kColumns>({b.first + term * b.down + first * b.across, b.down, b.across}, terms, columns, right);
          for (int64_t i = 0; i < rows; i += kRows) {
            for (int64_t j = 0; j < columns; j += kColumns)
              add_patch(of_a + i * terms, of_b + j * terms, {rows - i, columns - j, terms},
                        sum + (top + i) * size.columns + first + j, size.columns);
          }
        }
      }
    }
  }

 private:
  static constexpr hn::ScalableTag<T> kTag = {};
  static constexpr int64_t kLanes = hn::MaxLanes(kTag);
  static constexpr int64_t kRows = 6;
  static constexpr int64_t kVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
  static constexpr int64_t kColumns = kVectors * kLanes;
  static constexpr int64_t kRowsAhead = 4;
  static constexpr int64_t kBlockRows = 256 * kRows;
  static constexpr int64_t kBlockColumns = 512 * kVectors / sizeof(T);

  struct alignas(64) Line {
    std::array<T, 64 / sizeof(T)> values;
  };

  // Copies `terms` rows of `from` into panels of kWidth columns, and fills the last with zeros.
  template <int64_t kWidth>
  static const T* pack(MatrixView<T> from, int64_t terms, int64_t columns, std::vector<Line>& store) {
    store.resize(std::max(store.size(), (columns + kWidth) * terms * sizeof(T) / sizeof(Line) + 1));
    T* const panels = reinterpret_cast<T*>(store.data());
    const int64_t whole = columns / kWidth * kWidth;
    if (from.across == 1) {
      for (int64_t k = 0; k < terms; ++k) {
        // The processor does not foresee the step to a later row.
        const T* const ahead = from.first + std::min(k + kRowsAhead, terms - 1) * from.down;
        for (int64_t j = 0; j < whole; j += sizeof(Line) / sizeof(T)) __builtin_prefetch(ahead + j);
        for (int64_t j = 0; j < whole; j += kWidth)
          hwy::CopyBytes<kWidth * sizeof(T)>(from.first + k * from.down + j, panels + j * terms + k * kWidth);
      }
    } else {
      for (int64_t j = 0; j < whole; j += kWidth) {
        for (int64_t k = 0; k < terms; ++k) {
#pragma GCC unroll 8
          for (int64_t i = 0; i < kWidth; ++i)
            panels[j * terms + k * kWidth + i] = from.first[k * from.down + (j + i) * from.across];
        }
      }
    }
    if (whole < columns) std::fill_n(panels + whole * terms, kWidth * terms, 0);
    for (int64_t j = whole; j < columns; ++j) {
      for (int64_t k = 0; k < terms; ++k)
        panels[whole * terms + k * kWidth + j - whole] = from.first[k * from.down + j * from.across];
    }
    return panels;
  }

  // `size` may reach beyond the patch.
  static void add_patch(const T* a, const T* b, ProductSize size, T* sum, int64_t stride) {
    if (size.rows >= kRows && size.columns >= kColumns) return add_whole_patch(a, b, size.terms, sum, stride);
    std::array<T, kRows* kColumns> patch = {};
    add_whole_patch(a, b, size.terms, patch.data(), kColumns);
    for (int64_t i = 0; i < std::min(size.rows, kRows); ++i) {
      for (int64_t j = 0; j < std::min(size.columns, kColumns); ++j) sum[i * stride + j] += patch[i * kColumns + j];
    }
  }

  HWY_NOINLINE static void add_whole_patch(const T* a, const T* b, int64_t terms, T* sum, int64_t stride) {
    hn::Vec<decltype(kTag)> sums[kRows * kVectors];
    const auto place = [&](int64_t n) { return sum + n / kVectors * stride + n % kVectors * kLanes; };
#pragma GCC unroll 24
    for (int64_t n = 0; n < kRows * kVectors; ++n) {
      sums[n] = hn::Zero(kTag);
      __builtin_prefetch(place(n));
    }
    for (int64_t k = 0; k < terms; ++k, a += kRows, b += kColumns) {
#pragma GCC unroll 24
      for (int64_t n = 0; n < kRows * kVectors; ++n)
        sums[n] = hn::MulAdd(hn::Set(kTag, a[n / kVectors]), hn::Load(kTag, b + n % kVectors * kLanes), sums[n]);
    }
#pragma GCC unroll 24
    for (int64_t n = 0; n < kRows * kVectors; ++n)
      hn::StoreU(hn::Add(hn::LoadU(kTag, place(n)), sums[n]), kTag, place(n));
  }
};

void add_doubles(MatrixView<double> a, MatrixView<double> b, ProductSize size, double* sum) {
  Product<double>::add(a, b, size, sum);
}

void add_floats(MatrixView<float> a, MatrixView<float> b, ProductSize size, float* sum) {
  Product<float>::add(a, b, size, sum);
}

}  // namespace
}  // namespace tpcheck::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpcheck {

HWY_EXPORT(add_doubles);
HWY_EXPORT(add_floats);

void add_product(MatrixView<double> a, MatrixView<double> b, ProductSize size, double* sum) {
  HWY_DYNAMIC_DISPATCH(add_doubles)(a, b, size, sum);
}

void add_product(MatrixView<float> a, MatrixView<float> b, ProductSize size, float* sum) {
  HWY_DYNAMIC_DISPATCH(add_floats)(a, b, size, sum);
}

}  // namespace tpcheck
#endif
