#pragma once

#include "checkers/rules/bound.h"
#include "checkers/rules/plan.h"

// The rules for rounding one value, from which the others are built.
namespace tpcheck::rules {

// The largest relative error of rounding a normal number, and the largest error of rounding a subnormal one.
Mag unit_roundoff(const Rounding& rounding);
Mag underflow_error(const Rounding& rounding);

// The largest error of rounding any value of at most this magnitude, short of overflow.
Mag rounding_error(Mag size, const Rounding& rounding);

// How an end of a range rounds. A stochastic rounding may take it `outward`.
inline Direction direction_at_end(const Rounding& rounding, Direction outward) {
  if (rounding.is_stochastic()) return outward;
  return rounding.mode == Rounding::Mode::Nearest ? Direction::Nearest : Direction::TowardZero;
}

// Whether a float type holds every multiple of 2^quantum of at most this magnitude, short of overflow.
bool holds(Scalar type, int quantum, Mag size);

// `x`, whose members have at most `bits` significant bits, converted to any type.
Outcome rounded(const Enclosure& x, const Rounding& rounding, const Plan& plan, int bits = 64);

// `x` cut to the width of an integer type.
Outcome wrapped(const Enclosure& x, Scalar type);

// `outcome`, or `x` left as it was.
Outcome or_skipped(Outcome outcome, const Enclosure& x);

// `outcome`, or zero in place of an f32 subnormal.
Outcome or_flushed(const Outcome& outcome);
bool may_be_subnormal(const Enclosure& x);

// The result of a correctly rounded operation in f32 or better, whose exact result is `exact`.
Outcome in_f32_or_better(const Enclosure& exact, const Plan& plan, int bits = 64);

// The result of an f32 operation that errs by `drift`, and may overflow.
Outcome approximately(const Enclosure& exact, const Drift& drift, const Plan& plan);

// The same for one that errs relatively, or by a few subnormal steps, and never turns the sign.
Outcome approximately_with_sign(const Enclosure& exact, Mag relative, const Plan& plan);

}  // namespace tpcheck::rules
