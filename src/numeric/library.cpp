#include "numeric/library.h"

#include <sleef.h>

#include <algorithm>
#include <array>

#include "numeric/library_vectors.h"
#include "numeric/vectorized.h"

namespace tpcheck {
namespace {

struct Entry {
  decltype(&Sleef_exp_u10) scalar;
  double exact_argument;  // The function's value here is exact.
  double least;
  double greatest;
};

// In the order of Library.
const std::array<Entry, 9> kEntries = {{
    {Sleef_exp_u10, 0, 0, kInfinity},
    {Sleef_log_u10, 1, -kInfinity, kInfinity},
    {Sleef_log2_u10, 1, -kInfinity, kInfinity},
    {Sleef_log1p_u10, 0, -kInfinity, kInfinity},
    {Sleef_tanh_u10, 0, -1, 1},
    {Sleef_erf_u10, 0, -1, 1},
    {Sleef_erfc_u15, 0, 0, 2},
    {Sleef_sin_u10, 0, -1, 1},
    {Sleef_cos_u10, 0, -1, 1},
}};

constexpr size_t kBatch = 256;

// SLEEF promises 1 ulp, and 1.5 for erfc; 2^-50 of a value is at least 4. Near the ends of the doubles' range it is
// not trusted: it flushes tiny results, and exp overflows a little early.
Ends<double> bracket(double value) {
  constexpr double kHuge = 0x1p1023;
  if (value >= kHuge) return {kHuge / 2, kInfinity};
  if (value <= -kHuge) return {-kInfinity, -kHuge / 2};
  const double margin = std::abs(value) * 0x1p-50 + 0x1p-960;
  return {value - margin, value + margin};
}

}  // namespace

void library_values(Library function, const double* arguments, double* values, size_t count) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const size_t wide = vector_width() == VectorWidth::Avx512 ? count / 8 * 8 : 0;
    if (wide > 0) library_values_avx512(function, arguments, values, wide);
    return library_values_avx2(function, arguments + wide, values + wide, count - wide);
  }
#endif
  std::transform(arguments, arguments + count, values, kEntries[static_cast<size_t>(function)].scalar);
}

void library_ends(Library function, std::span<const double> arguments, std::span<Ends<double>> results) {
  const Entry& entry = kEntries[static_cast<size_t>(function)];
  std::array<double, kBatch> batch;
  std::array<double, kBatch> values;
  for (size_t start = 0; start < arguments.size(); start += kBatch) {
    const size_t count = std::min(kBatch, arguments.size() - start);
    const size_t padded = (count + kLanesOfLibrary - 1) / kLanesOfLibrary * kLanesOfLibrary;
    std::fill(std::copy_n(&arguments[start], count, batch.begin()), batch.begin() + padded, 1.0);
    library_values(function, batch.data(), values.data(), padded);
    for (size_t i = 0; i < count; ++i) {
      Ends<double> ends = batch[i] == entry.exact_argument ? Ends<double>{values[i], values[i]} : bracket(values[i]);
      if (function == Library::Log1p && batch[i] > 0x1p1000) ends = {693, kInfinity};  // SLEEF's overflows at 1e308.
      results[start + i] = {std::max(ends.down, entry.least), std::min(ends.up, entry.greatest)};
    }
  }
}

}  // namespace tpcheck
