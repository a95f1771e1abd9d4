#pragma once

#include "checkers/rules/bound.h"
#include "numeric/enclosure_rows.h"

// The loops of softmax.cpp over a row, in vectors. They round to nearest, which is far faster than rounding up.
namespace tpcheck::rules {

// The terms e^(x - top) of a row's cells that have reals, parted into those that may be above a threshold and the
// others.
struct TermCounts {
  int64_t all = 0;
  int64_t heavy = 0;
  Mag light_sum;
};

// Without a finite `top`, each may be 1.
TermCounts count_terms(Enclosures row, double top, Mag threshold);

// A probability y of an element that is g below the largest errs by y (base + slope g), but never by more than `most`,
// and by `floor` more.
struct ProbabilityError {
  double top = 0;
  Mag base;
  Mag slope;
  Mag most;
  Mag floor;
  Mag ceiling;
};

// For a bounded slope. `drifts` may be null.
void allow_probabilities(Enclosures row, Enclosures exact, const ProbabilityError& error, Enclosure* results,
                         Drift* drifts);

}  // namespace tpcheck::rules
