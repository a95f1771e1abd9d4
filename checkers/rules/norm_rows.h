#pragma once

#include "checkers/rules/rounding.h"
#include "checkers/rules/team_sum.h"

// The rows that a norm may receive. A norm is y = d / s, where d is the row (less its mean, for LayerNorm) and
// s^2 = energy(d) + eps. u is kHalfUlp, or the accumulator's unit roundoff where that is larger.
namespace tpcheck::rules {

// A quotient is found in doubles first. The logarithm of one rounding's ratio is also a little more than u.
inline constexpr double kTwiceRounded = 1 + 0x1p-20;

// What is known of one row, or of all within a range.
struct NormRows {
  // `energy` is the row's. `facts` save a pass over it, where it has them.
  NormRows(const op::Normalize& operation, Enclosures row, Extent copies, int bits, const Plan& plan,
           const Enclosure& energy, const std::optional<RowFacts>& facts = std::nullopt);

  std::vector<Enclosure> deviations() const;
  // For Welford's method: the sum of the elements' distances from one value, and a quick guess that is no more.
  Mag scatter() const;
  double least_scatter() const;

  bool centres() const { return operation.kind == op::Normalize::Kind::LayerNorm; }
  bool welford() const { return centres() && plan.any_kernel(); }
  Mag unit() const { return max(unit_roundoff(summation.acc), kHalfUlp); }
  Mag underflow() const {
    return max(underflow_error(summation.acc), kLeastNormal) + summation.spills.once_each().floor;
  }
  bool divides_exactly() const { return is_exact_divisor(length); }

  const op::Normalize& operation;
  const Plan& plan;
  Enclosures row;
  Extent copies;
  int bits;
  Extent length;
  Summation summation;
  std::optional<TeamSum> built_in;
  Enclosure energy;
  Terms terms;
  double least = kInfinity;  // Of the elements' magnitudes.
  Enclosure all;

 private:
  mutable std::optional<Mag> scatter_;
};

// Those of the rows whose energy lies between two values. Unless it is `whole`, the constant rows of a LayerNorm are in
// no band but the one that ends at zero.
struct Band {
  double lo = 0;
  double hi = 0;
  bool whole = false;
};

// What the errors of a LayerNorm's means do, in the rows of one band.
struct CentringErrors {
  Mag shift;     // The error of the mean that is subtracted.
  Mag factor;    // Of the means within Welford's method,
  Mag wobble;    // and how far they move the deviation,
  Mag variance;  // and its square.
};

CentringErrors centring_errors(const NormRows& rows, const Band& band);

}  // namespace tpcheck::rules
