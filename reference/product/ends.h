#pragma once

#include "numeric/enclosure_rows.h"
#include "reference/product/factor.h"

// From the plain products of a matrix product to its enclosures, for a run of one row's cells.
namespace tpcheck::reference {

// In any order, a dot product of k terms in f64 errs by at most (k u / (1 - k u)) sum |a b|, with u = 2^-53 (Higham,
// section 3.1), and by k 2^-1075 if products underflow. This factor also covers the roundings of the radius itself.
inline double dot_error(int64_t terms) { return static_cast<double>(terms + 8) * 0x1.01p-53; }
inline double underflow_error(int64_t terms) { return static_cast<double>(terms + 8) * 0x1p-1073; }

struct ProductRun {
  LineFacts rows;
  LineFacts columns;
  int64_t row;
  int64_t first_column;
  int64_t count;
  int64_t terms;
  const double* middles;  // The products of the midpoints.
  const double* radii;    // How far the cells' widths move them; null if all are points.
};

// `sizes` bound the sums of the magnitudes of the midpoints' products. Without them, the product of the lines' norms
// does, by Cauchy-Schwarz, and saves a second matrix product. It is close enough where it is within 2^18 of the sum,
// which is no larger. Returns the cells where it is not.
Leftovers enclose_run(const ProductRun& run, const double* sizes, Enclosure* results);

}  // namespace tpcheck::reference
