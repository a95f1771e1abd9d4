#pragma once

#include "checkers/rules/gain.h"

// Intervals alone forget what a normalisation guarantees: that a whole row is small. These rules carry that.
namespace tpcheck::rules {

// Of the ideal result of a step.
RowNorms ideal_norms(const Step& step, const Gain& gain = {});

// Of the errors of a step's result, from those of its operands and its `own` outcomes.
RowNorms followed_errors(const Step& step, const Grid<Outcome>& own, const Bound& result, const Gain& gain);

// Of a bound's errors and of its computed values. Unknown where those of its ideal are.
RowNorms error_norms(const Bound& bound);
RowNorms computed_norms(const Bound& bound);

// Bounds on the magnitudes of a tensor's elements, and on the norms of its rows.
struct Magnitudes {
  Grid<Mag> cells;
  RowNorms norms;
};

Grid<Mag> magnitudes(const Grid<Enclosure>& grid);
Magnitudes ideal_magnitudes(const Bound& bound);
Magnitudes computed_magnitudes(const Bound& bound);
Magnitudes error_magnitudes(const Bound& bound);

// The best that the cells and the norms say of the rows along any one axis.
RowNorms norms_along(const Magnitudes& x, int axis);

// Bounds sum_k a[i, k] b[k, j].
Grid<Mag> sums_of_products(const Magnitudes& a, const Magnitudes& b, const Extents& extents);

// Narrows `step.ideal` by the operands' norms.
Grid<Enclosure> ideal_within_norms(const Step& step);

}  // namespace tpcheck::rules
