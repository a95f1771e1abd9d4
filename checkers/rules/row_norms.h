#pragma once

#include "checkers/rules/families.h"

// Intervals alone forget what a normalisation guarantees: that a whole row is small. These rules carry that.
namespace tpcheck::rules {

// Of the ideal result of a step.
RowNorms ideal_norms(const Step& step);

// Of a bound's errors and of its computed values. Unknown where those of its ideal are.
RowNorms error_norms(const Bound& bound);
RowNorms computed_norms(const Bound& bound);

// Bounds sum_k a[i, k] b[k, j] for magnitudes a whose rows also have these norms.
Grid<Mag> weighted_sums(const Grid<Mag>& a, const RowNorms& norms, const Grid<Mag>& b, const Extents& extents);

Grid<Mag> magnitudes(const Grid<Enclosure>& grid);

// Narrows `step.ideal` by the operands' norms.
Grid<Enclosure> ideal_within_norms(const Step& step);

}  // namespace tpcheck::rules
