#pragma once

#include <optional>
#include <vector>

#include "numeric/format.h"
#include "program/formula.h"

// The terms that a case can give one sum. All are multiplied by one sign, so that the sum is made large and positive,
// and its computed value is made to fall short.
namespace tpcheck::witness {

// The values that a case can choose for each element of an operand.
struct FreeFactor {
  Range range;  // Of its ideal.
  Scalar type = Scalar::F32;
  double unit = 1;                   // Its values are those of the type, times this.
  std::optional<Rounding> rounding;  // From a wider type, whose values are its ideal.

  // The nearest value on one side of x, or else the end of the range.
  double at(double x, Direction side) const;
  double next(double x, int sign) const;
  // The farthest ideal of the value x, in the direction of a sign.
  double ideal(double x, int sign) const;
};

struct Term {
  double a = 0;
  double b = 1;
  double value = 0;  // As it enters its addition.
  double loss = 0;   // Its ideal, less that.
};

// Each term is a * b. The first factor is free; the second is free too, or the same, or one of `weights`.
struct TermSource {
  FreeFactor a;
  std::optional<FreeFactor> b;
  bool squares = false;
  std::vector<double> weights = {1};  // The ideal of each, or of all.
  Scalar weight_type = Scalar::F64;
  std::optional<Scalar> product_type;  // Where products are rounded before they are added.
  int sign = 1;

  bool alike() const { return weights.size() == 1; }
  Term term(int64_t k, double first, double second) const;
  Term largest(int64_t k) const;
  // The term with another first factor, whose value is near `wanted` and, if it can be, no more.
  Term moved(int64_t k, const Term& from, double wanted) const;
  // The sign of a change of one factor that raises a term, given the other.
  int raising(double other) const { return (other < 0) == (sign < 0) ? 1 : -1; }

  // Terms of many sizes that, added to `start`, lie just below or at a tie or a multiple of `spacing`, and others with
  // all kinds of last bits. Their number grows with `breadth`, or with its square for two free factors.
  void offer(int64_t k, double start, double spacing, int breadth, std::vector<Term>& terms) const;
};

}  // namespace tpcheck::witness
