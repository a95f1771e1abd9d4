#pragma once

#include "checkers/rules/summation.h"
#include "numeric/sum_order.h"

// The sums inside a built-in normalising kernel with an f32 accumulator. A team of W lanes adds L terms each, in turn,
// and joins the lanes in a tree. Below, u is kHalfUlp.
namespace tpcheck::rules {

// Terms that are not negative.
struct PositiveTerms {
  double least = 0;
  Mag largest = kUnbounded;
  Mag mean = kUnbounded;
  double capacity = 0;  // No sum of them that is at most this rounds, a single term included.
};

// For f32 terms that are at least r times their mean, a sum errs relatively by u (most - relief r), to first order.
struct Roundings {
  double most = 0;
  double relief = 0;
};

class TeamSum {
 public:
  // None for any other kernel or accumulator, or where the sum is so deep that its error is far from linear in u.
  static std::optional<TeamSum> of(const op::Accumulation& accumulation, Extent length, const Plan& plan);

  // One for each order that some length selects.
  std::vector<Roundings> roundings() const;
  Mag relative_error(const PositiveTerms& terms) const;

  // The error of a sum of f32 terms, relative to the sum of their magnitudes.
  Mag error_by_depth() const { return by_depth_; }
  // The error of the sum over its length, for f32 terms of either sign and at most this magnitude. The second also
  // takes their significant bits, and a bound on their standard deviation.
  Mag error_per_term(Mag largest) const;
  Mag error_per_term(Mag largest, int bits, Mag deviation) const;

 private:
  struct Team {
    double turns;  // L
    int levels;    // log2 W
  };

  Extent length_;
  std::vector<SumOrder> orders_;
  std::vector<Team> teams_;  // Of each order.
  Mag by_depth_;
};

}  // namespace tpcheck::rules
