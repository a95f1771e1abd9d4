#include "checkers/solver/reals.h"

#include <algorithm>
#include <cmath>

#include "checkers/rules/plan.h"
#include "numeric/interval.h"

namespace tpcheck::solver {
namespace {

using Mode = Rounding::Mode;

constexpr int kRefinementRounds = 24;
constexpr int kTrialRounds = 12;

// Whether every value of `narrow` is one of `wide`, or beyond its range.
bool is_on_grid_of(Scalar narrow, Scalar wide) {
  return format_of(narrow).precision <= format_of(wide).precision &&
         spacing_exponent(narrow, 0) >= spacing_exponent(wide, 0);
}

}  // namespace

Extended Reals::unknown() { return number(variable(), query_.choice(), query_.choice(), query_.choice()); }

Extended Reals::multiply(const Extended& a, const Extended& b) {
  return number(products_.multiply(a.real, b.real), a.infinite() || b.infinite(), a.negative() != b.negative(),
                a.nan || b.nan || (a.infinite() && b.zero()) || (a.zero() && b.infinite()));
}

Extended Reals::divide(const Extended& a, const Extended& b) {
  const Term quotient = variable();
  query_.assume(ite(b.infinite() || b.real == 0, quotient == 0, products_.multiply(quotient, b.real) == a.real));
  // A share, such as a / (a + b), stays within 1 at every scale.
  products_.add_corners(quotient, b.real, between(-1.0, 1.0), point(0));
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
  if (is_float(type)) grid_points_.push_back({a.finite(), a.real, type});
}

// Both are multiples of the spacing at the smaller one, and f32 holds every such multiple up to that one.
void Reals::assume_exact_cancellation(const Extended& a, const Extended& b) {
  const Term sum = a.real + b.real;
  const Term cancels = size_of(sum) <= size_of(a.real) && size_of(sum) <= size_of(b.real);
  grid_points_.push_back({a.finite() && b.finite() && cancels, sum, Scalar::F32});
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

Term Reals::stops_at(const RoundingStep& step, const Term& point) {
  return implies(step.exact >= point, step.rounded >= point) && implies(step.exact <= point, step.rounded <= point);
}

void Reals::assume_rounding(const RoundingStep& step, double ulps) {
  roundings_.push_back(step);
  for (const Direction direction : {Direction::Down, Direction::Up}) {
    const auto lemma_near = [this, step, direction](double x) {
      const double point = round_unbounded(x, step.type, direction);
      if (std::abs(point) < step.least || std::abs(point) > format_of(step.type).highest) return query_.truth(true);
      return stops_at(step, query_.real(point));
    };
    refinements_.push_back({step.exact, lemma_near});
  }
  // No binade below that of x has a wider spacing. A flush loses less than `least`.
  const auto lemma_near = [this, step, ulps](double x) {
    const Term error = query_.real(std::max(ulps * power_of_two(spacing_exponent(step.type, x)), step.least));
    const Term top = query_.real(power_of_two(std::max(exponent_of(x), format_of(step.type).min_exponent) + 1));
    return implies(smaller_than(step.exact, top), size_of(step.rounded - step.exact) <= error);
  };
  refinements_.push_back({step.exact, lemma_near});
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
  // Rounding twice, through f64, errs by a little more than half an ulp.
  assume_rounding({a.real, result, Scalar::F32, may_flush ? kLeastNormal : 0}, 0.5 + 0x1p-29);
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
  // These hold at every size, where the gaps between integers would have to be named one by one.
  for (const Whole& other : wholes_) {
    if (other.direction != direction) continue;
    query_.assume(implies(a.real <= other.operand, result <= other.value) &&
                  implies(a.real >= other.operand, result >= other.value));
    assume_on_grid(finite_number(result - other.value), Scalar::I64);
  }
  wholes_.push_back({a.real, result, direction});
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
  assume_rounding({exact, result, rounding.type, 0}, ulps);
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
  if (rounding == Rounding{}) {
    // It also covers the rounding to f32 itself, so only those readings count here.
    query_.assume(implies(a.finite(), size_of(a.real) <= query_.real(format_of(Scalar::F32).highest)));
    assume_on_grid(a, Scalar::F32);
    return a;
  }
  return is_float(rounding.type) ? converted_to_float(a, rounding) : converted_to_integer(a, rounding);
}

// A rounding passes no other value of the chain that its type holds: a + |b| never rounds to less than a.
bool Reals::refine_by_grid_points() {
  std::vector<double> sizes;
  sizes.reserve(grid_points_.size());
  for (const GridPoint& point : grid_points_) sizes.push_back(std::abs(query_.value(point.value)));
  bool refined = false;
  for (const RoundingStep& step : roundings_) {
    const auto [lo, hi] = std::minmax({std::abs(query_.value(step.exact)), std::abs(query_.value(step.rounded))});
    for (size_t i = 0; i < sizes.size(); ++i) {
      const auto& [condition, value, type] = grid_points_[i];
      if (sizes[i] < lo || sizes[i] > hi || !is_on_grid_of(type, step.type)) continue;
      refined |= query_.rule_out_by(implies(condition && size_of(value) >= query_.real(step.least),
                                            stops_at(step, value) && stops_at(step, -value)));
    }
  }
  return refined;
}

bool Reals::refine() {
  bool refined = refine_by_grid_points();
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

bool Reals::try_assuming(const Term& fact) {
  const Term choice = query_.choice();
  query_.assume(implies(choice, fact));
  for (int round = 0;; ++round) {
    if (query_.check(choice) != Outcome::Possible) return false;
    if (round == kTrialRounds) break;
    const bool has_short_factor = products_.refine_at_short_factors();
    if (!products_.refine() && !has_short_factor) break;
  }
  query_.assume(choice);
  return true;
}

}  // namespace tpcheck::solver
