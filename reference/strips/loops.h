#pragma once

#include <cstdint>
#include <span>

// The passes over a strip's plain doubles, in vectors. Each tells how large its results are.
namespace tpcheck::reference::strips {

struct Magnitudes {
  double least;    // Of those that are not zero; infinite if all are.
  double largest;  // NaN if any is.
};

enum class Loop : uint8_t { Negate, Abs, Sqrt, Exp, Erfc, Add, Subtract, Multiply, Divide, Min, Max };

// A pass may read and write this many values past the end of a buffer, or of a row that comes before the next.
inline constexpr int64_t kSlack = 8;

// Exp and Erfc err by less than this share, for arguments up to that magnitude.
inline constexpr double kErrorOfExp = 2 * 0x1p-53;
inline constexpr double kLargestOfExp = 600;
inline constexpr double kErrorOfErfc = 10 * 0x1p-53;
inline constexpr double kLargestOfErfc = 16;

Magnitudes magnitudes_of(std::span<const double> values);

// An operand of one value stands for as many as there are results.
Magnitudes apply(Loop loop, std::span<const double> a, std::span<const double> b, std::span<double> results);

// One result for each row of `values`. A sum errs by at most `sum_error` times that of its terms' magnitudes.
enum class Fold : uint8_t { Sum, Min, Max };
Magnitudes fold_rows(Fold fold, std::span<const double> values, std::span<double> results);
double sum_error(int64_t count);

// Rows less their centres. Finding them twice is cheaper than storing them.
struct Deviations {
  const double* values;
  int64_t width;
  std::span<const double> centres;  // One for each row, or for all.

  const double* row(int64_t number) const { return values + number * width; }
  double centre(int64_t row) const { return centres[centres.size() == 1 ? 0 : row]; }
};

// One sum for each row, and each row times its own factor.
Magnitudes sum_squares(const Deviations& x, std::span<double> results);
Magnitudes scale_rows(const Deviations& x, std::span<const double> factors, std::span<double> results);

// Fills each row of `results` with its own value of `column`.
void spread(std::span<const double> column, std::span<double> results);

// Copies `values`, with one sign for zero. Returns the least magnitude.
double copy_out(std::span<const double> values, double* results);

}  // namespace tpcheck::reference::strips
