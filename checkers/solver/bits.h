#pragma once

#include "checkers/solver/query.h"
#include "numeric/enclosure.h"
#include "numeric/format.h"

// Bit-precise arithmetic as terms. A number is an f32, or an integer in a signed bit-vector that grows as needed.
namespace tpcheck::solver::bits {

struct Rounded {
  Term value;
  Term inexact;
};

Term f32(z3::context& context, double value);
Term integer(z3::context& context, int64_t value);
// The integer 1 or 0.
Term indicator(const Term& condition);

// These take two f32s or two integers. An f32 result is rounded to nearest, and a NaN counts as inexact.
Rounded add(const Term& a, const Term& b);
Rounded multiply(const Term& a, const Term& b);
Term negate(const Term& a);
Term absolute(const Term& a);
Term less(const Term& a, const Term& b);
Term equal(const Term& a, const Term& b);
Term is_zero(const Term& a);
Term select(const Term& condition, const Term& a, const Term& b);

// Of f32s.
Rounded divide(const Term& a, const Term& b);
Rounded square_root(const Term& a);
// To a multiple of 2^exponent, for an exponent in [-149, 100].
Term round_to_multiple(const Term& a, int exponent, Direction direction);

// Of integers, as in NumPy.
Term floor_divide(const Term& a, const Term& b);
Term modulo(const Term& a, const Term& b);

// Of either kind of number. A stochastic rounding goes to nearest, and f64 is held in f32.
Rounded convert(const Term& a, const Rounding& rounding);
Term is_finite(const Term& a);
Term is_subnormal(const Term& a);
// True of every number in `range`, and of the nearest ones that the sort has outside it.
Term is_within(const Term& a, const Enclosure& range);

// Any value of `type` that is within `range`.
Term variable(Query& query, Scalar type, const Enclosure& range);

}  // namespace tpcheck::solver::bits
