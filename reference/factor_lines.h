#pragma once

#include "numeric/enclosure.h"
#include "reference/grid.h"

// What a matrix product needs to know of the rows of its left operand, or the columns of its right one.
namespace tpcheck::reference {

enum class Side { Left, Right };

// One entry for each line, counted through the whole batch. A cell that is not regular counts as zero, but for its
// quantum.
struct FactorLines {
  std::vector<double> lo, hi;  // The hull of the cells and zero.
  std::vector<double> quantum;
  std::vector<double> least;    // Of the magnitudes that are not zero.
  std::vector<double> nonzero;  // A count.
  std::vector<double> squares;  // The rounded sum of the midpoints' squares.
  std::vector<double> widest;
  std::vector<double> irregular;  // 1 if some cell is.
};

// These also write each cell's midpoint, or a bound on its magnitude, which needs an f32 of normal range to be close.
FactorLines lines_with_midpoints(const Grid<Enclosure>& grid, Side side, double* midpoints);
FactorLines lines_with_magnitudes(const Grid<Enclosure>& grid, Side side, float* magnitudes);

// How far each cell reaches from its midpoint.
void radius_of_each(Enclosures cells, double* radii);

}  // namespace tpcheck::reference
