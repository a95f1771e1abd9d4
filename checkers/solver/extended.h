#pragma once

#include "checkers/solver/query.h"

// Real numbers with the infinities and NaN, as terms. Nothing here rounds.
namespace tpcheck::solver {

// At most one of the three conditions holds, and `real` means nothing if one does.
struct Extended {
  Term real;
  Term plus;
  Term minus;
  Term nan;

  Term infinite() const { return plus || minus; }
  Term finite() const { return !(plus || minus || nan); }
  Term zero() const { return finite() && real == 0; }
  Term negative() const { return minus || (finite() && real < 0); }
};

Extended finite_number(const Term& real);
// NaN where `nan` holds, else infinite where `infinite` does, else `real`.
Extended number(const Term& real, const Term& infinite, const Term& negative, const Term& nan);
Extended nan_where(const Term& condition, const Extended& a);
Extended select(const Term& condition, const Extended& a, const Extended& b);

Extended operator-(const Extended& a);
Extended operator+(const Extended& a, const Extended& b);

// Both are false of a NaN.
Term less(const Extended& a, const Extended& b);
Term equal(const Extended& a, const Extended& b);

// |real|
Term size_of(const Term& real);
// |real| < limit
Term smaller_than(const Term& real, const Term& limit);

}  // namespace tpcheck::solver
