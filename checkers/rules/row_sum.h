#pragma once

#include "checkers/rules/summation.h"

// The sums inside a built-in normalising kernel with an f32 accumulator. A team of W lanes adds L terms each, in turn,
// and joins the lanes in a tree. Below, u is kHalfUlp.
namespace tpcheck::rules {

// For terms that are not negative, and at least r times their mean, a sum errs relatively by u (most - relief r).
struct Roundings {
  double most = 0;
  double relief = 0;
};

class RowSum {
 public:
  // None for any other kernel or accumulator, or where the sum is so deep that its error is far from linear in u.
  static std::optional<RowSum> of(const op::Accumulation& accumulation, Extent length, const Plan& plan);

  // One for each order that some length selects. Sums of up to `exact_terms` terms do not round; with 0, each term
  // does.
  std::vector<Roundings> roundings(double exact_terms) const;
  Mag relative_error(double exact_terms, double least_over_mean = 0) const;
  // The error of the sum over its length, for f32 terms of either sign and at most this magnitude.
  Mag error_per_term(Mag largest) const;
  // The error of the mean of a row over its standard deviation, for elements of so many significant bits.
  Mag error_per_deviation(int bits) const;

 private:
  struct Team {
    double turns;  // L
    int levels;    // log2 W
  };

  Extent length_;
  std::vector<Team> teams_;
};

}  // namespace tpcheck::rules
