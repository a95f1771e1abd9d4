#include "checkers/solver/reals.h"

#include <algorithm>
#include <cmath>

#include "checkers/solver/chain.h"

namespace tpcheck::solver {
namespace {

using Mode = Rounding::Mode;

constexpr int kRefinementRounds = 24;

}  // namespace

Extended Reals::unknown() { return number(variable(), query_.choice(), query_.choice(), query_.choice()); }

Extended Reals::multiply(const Extended& a, const Extended& b) {
  return number(products_.multiply(a.real, b.real), a.infinite() || b.infinite(), a.negative() != b.negative(),
                a.nan || b.nan || (a.infinite() && b.zero()) || (a.zero() && b.infinite()));
}

Extended Reals::divide(const Extended& a, const Extended& b) {
  const Term quotient = variable();
  query_.assume(ite(b.infinite() || b.real == 0, quotient == 0, products_.multiply(quotient, b.real) == a.real));
  return number(quotient, a.infinite() || b.zero(), ite(b.zero(), query_.choice(), a.negative() != b.negative()),
                a.nan || b.nan || (a.infinite() && b.infinite()) || (a.zero() && b.zero()));
}

Extended Reals::square_root(const Extended& a) {
  const Term root = variable();
  query_.assume(root >= 0 && ite(a.real < 0, root == 0, products_.multiply(root, root) == a.real));
  return number(root, a.plus, query_.truth(false), a.nan || a.negative());
}

Extended Reals::within(const Extended& a, const Enclosure& range) {
  const auto only_if = [&](Special special, const Term& condition) {
    return (range.specials & special) != 0 ? condition : query_.truth(false);
  };
  Extended result{a.real, only_if(kPlusInfinity, a.plus), only_if(kMinusInfinity, a.minus),
                  only_if(kNotANumber, a.nan)};
  if (range.lo > range.hi) {
    query_.assume(!result.finite());
    return result;
  }
  if (std::isfinite(range.lo)) query_.assume(implies(result.finite(), a.real >= query_.real(range.lo)));
  if (std::isfinite(range.hi)) query_.assume(implies(result.finite(), a.real <= query_.real(range.hi)));
  // Finer gaps than those of f32 never decide anything, and coarser ones than its range hold only zero.
  const int quantum = std::min<int>(range.quantum, exponent_of(format_of(Scalar::F32).highest));
  if (quantum >= spacing_exponent(Scalar::F32, 0)) assume_spacing(result, [quantum](double) { return quantum; });
  return result;
}

void Reals::assume_on_grid(const Extended& a, Scalar type) {
  if (type != Scalar::F64) assume_spacing(a, [type](double x) { return spacing_exponent(type, x); });
}

void Reals::assume_spacing(const Extended& a, const std::function<int(double)>& spacing_at) {
  const auto lemma_near = [this, a, spacing_at](double x) {
    // The model's value may be a little to either side of x, so both gaps next to the nearest point are named.
    const double spacing = power_of_two(spacing_at(x));
    const double point = x - std::remainder(x, spacing);
    const Term gap = query_.real(power_of_two(spacing_at(std::nextafter(point, 0))));
    const Term outer_gap = query_.real(power_of_two(spacing_at(point)));
    const Term outward = point < 0 ? query_.real(point) - a.real : a.real - query_.real(point);
    return !a.finite() || outward <= -gap || outward == 0 || outward >= outer_gap;
  };
  refinements_.push_back({a.real, lemma_near});
}

Term Reals::near(const Term& exact, double relative, double tiny, double absolute) {
  Term result = variable();
  const Term shrunk = exact * query_.real(1 - relative);
  const Term grown = exact * query_.real(1 + relative);
  query_.assume(implies(exact >= query_.real(tiny), shrunk <= result && result <= grown));
  query_.assume(implies(exact <= query_.real(-tiny), grown <= result && result <= shrunk));
  query_.assume(implies(smaller_than(exact, query_.real(tiny)),
                        exact - query_.real(absolute) <= result && result <= exact + query_.real(absolute)));
  query_.assume(implies(exact >= 0, result >= 0) && implies(exact <= 0, result <= 0));
  return result;
}

void Reals::assume_monotone(const Term& exact, const Term& rounded, Scalar type, double least) {
  for (const Direction direction : {Direction::Down, Direction::Up}) {
    const auto lemma_near = [this, exact, rounded, type, least, direction](double x) {
      const double point = round_unbounded(x, type, direction);
      if (std::abs(point) < least || std::abs(point) > format_of(type).highest) return query_.truth(true);
      const Term at = query_.real(point);
      return implies(exact >= at, rounded >= at) && implies(exact <= at, rounded <= at);
    };
    refinements_.push_back({exact, lemma_near});
  }
}

Extended Reals::perhaps_overflowed(const Extended& a, const Term& rounded, double limit) {
  const Term overflows = query_.choice() && !smaller_than(a.real, query_.real(limit));
  return number(rounded, a.infinite() || overflows, a.negative(), a.nan);
}

Extended Reals::in_f32_or_better(const Extended& a, double error, bool may_flush) {
  constexpr double kRoundoff = 0x1p-24;
  // A quarter of an ulp past the largest f32: rounding twice, through f64, overflows a little before half an ulp.
  const double limit = format_of(Scalar::F32).highest + 0x1p102;
  if (error > 0) {
    // An approximation may also carry a normal number among the subnormals.
    const double relative = error + 2 * kRoundoff;
    const Term result = near(a.real, relative, 2 * kLeastNormal, 2 * kLeastNormal);
    return perhaps_overflowed(a, result, limit * (1 - relative));
  }
  const Term result = near(a.real, kRoundoff, kLeastNormal, may_flush ? kLeastNormal : kLeastNormal * kRoundoff);
  assume_monotone(a.real, result, Scalar::F32, may_flush ? kLeastNormal : 0);
  return perhaps_overflowed(a, result, limit);
}

Extended Reals::perhaps_flushed(const Extended& a) {
  const Term flushes = query_.choice();
  query_.assume(implies(flushes, smaller_than(a.real, query_.real(kLeastNormal))));
  return {ite(flushes, query_.real(0), a.real), a.plus, a.minus, a.nan};
}

Extended Reals::perhaps_wrapped(const Extended& a, Scalar type) {
  // Wrapping leaves the residue of least magnitude.
  const Term limit = query_.real(-format_of(type).lowest);
  const Term result = variable();
  query_.assume(result == a.real || (a.real >= limit && -a.real <= result && result <= a.real) ||
                (a.real < -limit && a.real <= result && result <= -a.real));
  return {result, a.plus, a.minus, a.nan};
}

Extended Reals::to_integer(const Extended& a, Direction direction) {
  const Term result = variable();
  const Term step = result - a.real;
  const Term down = step > -1 && step <= 0;
  const Term up = step >= 0 && step < 1;
  switch (direction) {
    case Direction::Nearest: query_.assume(2 * step >= -1 && 2 * step <= 1); break;
    case Direction::TowardZero: query_.assume(ite(a.real >= 0, down, up)); break;
    case Direction::Down: query_.assume(down); break;
    case Direction::Up: query_.assume(up); break;
  }
  assume_on_grid(finite_number(result), Scalar::I64);
  return {result, a.plus, a.minus, a.nan};
}

Term Reals::clamped(const Extended& a, Scalar type) {
  const Format& format = format_of(type);
  const Term lowest = query_.real(format.lowest);
  const Term highest = format.is_float || type == Scalar::U8 ? query_.real(format.highest) : -lowest - 1;
  return ite(less(a, finite_number(lowest)), lowest, ite(less(finite_number(highest), a), highest, a.real));
}

Extended Reals::converted_to_float(const Extended& a, const Rounding& rounding) {
  const Format& format = format_of(rounding.type);
  const double ulps = rounding.mode == Mode::Nearest ? 0.5 : 1;
  const double relative = ulps * power_of_two(1 - format.precision);
  const double least_normal = power_of_two(format.min_exponent);
  const Term exact = clamped(a, rounding.type);
  const Term result = near(exact, relative, least_normal, relative * least_normal);
  query_.assume(result >= query_.real(format.lowest) && result <= query_.real(format.highest));
  assume_monotone(exact, result, rounding.type, 0);
  assume_on_grid(finite_number(result), rounding.type);
  if (rounding.saturate) return nan_where(a.nan, finite_number(result));

  Extended value{result, a.plus, a.minus, a.nan};
  if (rounding.mode != Mode::TowardZero) {
    const double half_ulp = power_of_two(spacing_exponent(rounding.type, format.highest) - 1);
    const double limit = rounding.mode == Mode::Nearest ? format.highest + half_ulp : format.highest;
    value = perhaps_overflowed(a, result, limit);
  }
  return format.has_infinity ? value : nan_where(value.infinite(), value);
}

Extended Reals::converted_to_integer(const Extended& a, const Rounding& rounding) {
  Extended whole = to_integer(a, rounding.mode == Mode::TowardZero ? Direction::TowardZero : Direction::Nearest);
  if (rounding.mode == Mode::Stochastic) {
    whole = select(query_.choice(), to_integer(a, Direction::Down), to_integer(a, Direction::Up));
  }
  const Term saturated = clamped(whole, rounding.type);
  const Term defined = rounding.saturate ? !a.nan : a.finite() && saturated == whole.real;
  const Extended any = finite_number(variable());
  assume_on_grid(any, rounding.type);
  return finite_number(ite(defined, saturated, clamped(any, rounding.type)));
}

Extended Reals::converted(const Extended& a, const Rounding& rounding) {
  if (rounding.type == Scalar::Bool) return finite_number(ite(a.zero(), query_.real(0), query_.real(1)));
  if (rounding.type == Scalar::F64) {
    // What `a` was read as covers every rounding that is better than f32's.
    return rounding.saturate ? nan_where(a.nan, finite_number(clamped(a, rounding.type))) : a;
  }
  return is_float(rounding.type) ? converted_to_float(a, rounding) : converted_to_integer(a, rounding);
}

bool Reals::refine() {
  bool refined = false;
  for (const Refinement& refinement : refinements_) {
    const double value = query_.value(refinement.subject);
    if (std::abs(value) <= format_of(Scalar::F32).highest) refined |= query_.rule_out_by(refinement.lemma_near(value));
  }
  return refined;
}

Outcome Reals::check(const Term& goal) {
  query_.assume(goal);
  for (int round = 0;;) {
    const Outcome outcome = query_.check();
    if (outcome != Outcome::Possible) return outcome;
    if (!products_.refine() && (++round > kRefinementRounds || !refine())) return outcome;
  }
}

}  // namespace tpcheck::solver
