#pragma once

#include <optional>

#include "numeric/enclosure_rows.h"

// What one pass in vectors finds in a row of enclosures, which is not empty.
namespace tpcheck {

Enclosure hull_of_row(Enclosures row);

// Of the cells that are not masked, that is, nothing but -inf.
struct RowFacts {
  Enclosure hull;  // With the specials of all.
  int64_t unmasked = 0;
  int64_t nonzero = 0;
  double least = 0;  // Of the magnitudes.
  double greatest_lo = 0;
  double widest = 0;
  // Upper bounds, exact where a double holds every such sum: on the sums of the positive parts, the negative parts and
  // the magnitudes.
  double positive = 0;
  double negative = 0;
  double magnitude = 0;
};

// Nothing unless each cell is regular or masked, and some are regular.
std::optional<RowFacts> facts_of(Enclosures row);

// These give nothing unless all cells are regular. The sum is within a few ulps, and exact where no addition rounds.
std::optional<Enclosure> sum_of_row(Enclosures row);
// Of the distances from a regular centre. Exact where all are points, and a double holds every such sum.
std::optional<Enclosure> sum_of_squares(Enclosures row, const Enclosure& centre);

}  // namespace tpcheck
