#pragma once

#include "checkers/rules/families.h"

// Intervals let each result of a product be at its worst at once. Real weights stretch no row that far.
namespace tpcheck::rules {

// How far one operand of a Matmul, and the matrix of its errors, may stretch the 2-norm of the other's rows or columns.
struct Gain {
  int weights = 1;  // That operand.
  Mag ideal = kUnbounded;
  Mag error = kUnbounded;
};

// Bounds the largest singular value of every matrix within the enclosures, which are stored in full along the last two
// axes.
Mag spectral_norm(const Grid<Enclosure>& matrices);

// For a Matmul of real weights whose result reaches another product. Otherwise it has no bounds.
Gain gain_of(const Step& step);

}  // namespace tpcheck::rules
