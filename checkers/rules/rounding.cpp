#include "checkers/rules/rounding.h"

#include "checkers/rules/accuracy.h"

namespace tpcheck::rules {
namespace {

using Mode = Rounding::Mode;

// The share of the spacing that a rounding may lose.
double reach(const Rounding& rounding) { return rounding.mode == Mode::Nearest ? 0.5 : 1; }

int least_quantum(Scalar type) { return spacing_exponent(type, 0); }

// Rounding is monotone, so the results lie between the rounded ends. Before sm_90 the only conversion to the nearest
// tf32 is cvt.rna, whose ties go away from zero, as the next double beyond them does.
Enclosure rounded_ends(const Enclosure& x, const Rounding& rounding) {
  const auto end = [&](double value, Direction outward) {
    const Direction direction = direction_at_end(rounding, outward);
    const bool ties_away =
        rounding.type == Scalar::TF32 && direction == Direction::Nearest && (value > 0) == (outward == Direction::Up);
    const double nudged = ties_away ? std::copysign(next_up(std::abs(value)), value) : value;
    const double result = round_unbounded(nudged, rounding.type, direction);
    // Next to the largest double, rounding itself overflows.
    return std::isinf(result) ? value : result;
  };
  const int quantum = std::max<int>(x.quantum, spacing_exponent(rounding.type, mignitude(x)));
  return between(end(x.lo, Direction::Down), end(x.hi, Direction::Up), quantum, x.specials);
}

// The ends of `x` moved into [lo, hi].
Enclosure clamped(const Enclosure& x, double lo, double hi) {
  if (!has_reals(x)) return x;
  const int quantum = std::min({x.quantum, quantum_of(lo), quantum_of(hi)});
  return between(std::clamp(x.lo, lo, hi), std::clamp(x.hi, lo, hi), quantum, x.specials);
}

bool exceeds(const Enclosure& x, const Format& format) { return x.lo < format.lowest || x.hi > format.highest; }

// Stopping at the largest value loses what `exact` has beyond it, in place of the rounding's own error.
Outcome saturated(Outcome outcome, const Enclosure& exact, const Format& format, bool infinities_too) {
  Enclosure& x = outcome.allowed;
  if (exceeds(x, format)) {
    const Mag loss = std::max(sum_ends(exact.hi, -format.highest).up, sum_ends(format.lowest, -exact.lo).up);
    outcome = {clamped(x, format.lowest, format.highest), Drift::of(max(outcome.drift.absolute, loss))};
  }
  if (infinities_too && may_be(x, kPlusInfinity | kMinusInfinity)) {
    if (may_be(x, kPlusInfinity)) x = hull(x, point(format.highest));
    if (may_be(x, kMinusInfinity)) x = hull(x, point(format.lowest));
    outcome = {with_specials(x, x.specials & kNotANumber), Drift::of(kUnbounded)};
  }
  return outcome;
}

// The infinities to which real members of `x` overflow.
int overflows_of(const Enclosure& x, const Format& format) {
  return (x.hi > format.highest ? kPlusInfinity : 0) | (x.lo < format.lowest ? kMinusInfinity : 0);
}

// As if the type had no largest value. Values of few bits lose some only where they underflow.
Outcome to_spacing(const Enclosure& x, const Rounding& rounding, int bits) {
  if (!has_reals(x) || holds(rounding.type, x.quantum, magnitude(x))) return {x, {}};
  const Format& format = format_of(rounding.type);
  const Enclosure y = rounded_ends(x, rounding);
  const bool may_underflow =
      x.quantum < least_quantum(rounding.type) && least_nonzero(x) < power_of_two(format.min_exponent);
  const Mag floor = may_underflow ? underflow_error(rounding) : 0;
  if (bits <= format.precision) return {y, Drift::of(floor)};
  const Mag most = x.lo == x.hi ? magnitude(with_specials(y, kNoSpecial) - between(x.lo, x.lo))
                                : rounding_error(magnitude(x), rounding);
  return {y, {most, floor, unit_roundoff(rounding)}};
}

Outcome to_float(const Enclosure& x, const Rounding& rounding, const Plan& plan, int bits) {
  const Format& format = format_of(rounding.type);
  Outcome outcome = to_spacing(x, rounding, bits);
  if (rounding.saturate || rounding.mode == Mode::TowardZero)
    outcome = saturated(outcome, x, format, rounding.saturate);
  const Enclosure& y = outcome.allowed;
  if (plan.overflows && exceeds(y, format)) {
    // The neighbours of a value beyond the range are the largest one and infinity.
    const Enclosure finite = rounding.mode == Mode::Stochastic ? clamped(y, format.lowest, format.highest)
                                                               : restricted(y, format.lowest, format.highest);
    outcome = {with_specials(finite, y.specials | overflows_of(y, format)), Drift::of(kUnbounded)};
  }
  if (format.has_infinity || y.specials == kNoSpecial) return outcome;
  return {with_specials(y, kNotANumber), Drift::of(kUnbounded)};
}

Enclosure every_value(const Format& format) {
  // The greatest i64 lies between two doubles.
  return between(format.lowest, format.bytes == 8 ? -format.lowest : format.highest, 0);
}

// A float beyond the range, or NaN, may convert to any integer: CUDA saturates to 32 bits, and C++ promises nothing.
Outcome to_whole(const Enclosure& x, const Rounding& rounding) {
  const Format& format = format_of(rounding.type);
  Outcome outcome = {x, {}};
  if (has_reals(x) && x.quantum < 0) outcome = {rounded_ends(x, rounding), Drift::of(reach(rounding))};
  if (rounding.saturate) outcome = saturated(outcome, x, format, true);
  if (outcome.allowed.specials == kNoSpecial && !exceeds(outcome.allowed, format)) return outcome;
  return {every_value(format), Drift::of(kUnbounded)};
}

}  // namespace

Mag unit_roundoff(const Rounding& rounding) {
  return reach(rounding) * power_of_two(1 - format_of(rounding.type).precision);
}

Mag underflow_error(const Rounding& rounding) {
  return Mag(reach(rounding)) * power_of_two(least_quantum(rounding.type));
}

// In the binade of `size`, half a spacing to nearest and a whole one otherwise; but a value just above the binade's
// start, which the type holds, is no further than that from it. The binades below lose half as much.
Mag rounding_error(Mag size, const Rounding& rounding) {
  if (size == 0 || !size.bounded()) return size;
  const Mag here = Mag(reach(rounding)) * power_of_two(spacing_exponent(rounding.type, size.value));
  const bool subnormal = exponent_of(size.value) <= format_of(rounding.type).min_exponent;
  const double past_start = subnormal ? size.value : size.value - power_of_two(exponent_of(size.value));
  const Mag top = rounding.mode == Mode::Stochastic && past_start > 0 ? here : min(here, past_start);
  return subnormal ? top : max(top, here * 0.5);
}

bool holds(Scalar type, int quantum, Mag size) {
  const int top = quantum + format_of(type).precision;
  return size == 0 || (quantum >= least_quantum(type) && (top > 1023 ? size.bounded() : size <= power_of_two(top)));
}

Outcome rounded(const Enclosure& x, const Rounding& rounding, const Plan& plan, int bits) {
  if (is_float(rounding.type)) return to_float(x, rounding, plan, bits);
  if (rounding.type != Scalar::Bool) return to_whole(x, rounding);
  const bool is_truth = x.specials == kNoSpecial && x.lo >= 0 && x.hi <= 1 && x.quantum >= 0;
  const Enclosure value = truth<double>(may_be_zero(x), may_be_nonzero(x) || may_be(x, kNotANumber), kNoSpecial);
  return {value, Drift::of(is_truth ? 0 : farthest(value, x))};
}

// Wrapping shifts a run of integers as a whole, unless it crosses the type's end.
Outcome wrapped(const Enclosure& x, Scalar type) {
  const Format& format = format_of(type);
  if (x.specials == kNoSpecial && !exceeds(x, format)) return {x, {}};
  const double period = power_of_two(8 * format.bytes);
  const auto turns = [&](double end) { return std::floor((end - format.lowest) / period); };
  if (x.specials != kNoSpecial || magnitude(x) > 0x1p52 || turns(x.lo) != turns(x.hi)) {
    return {every_value(format), Drift::of(kUnbounded)};
  }
  const double shift = turns(x.lo) * period;
  return {x - point(shift), Drift::of(std::abs(shift))};
}

Outcome or_skipped(Outcome outcome, const Enclosure& x) {
  outcome.allowed = hull(outcome.allowed, x);
  return outcome;
}

bool may_be_subnormal(const Enclosure& x) { return x.quantum < -126 && least_nonzero(x) < kLeastNormal; }

Outcome or_flushed(const Outcome& outcome) {
  if (!may_be_subnormal(outcome.allowed)) return outcome;
  const Mag loss = std::min(magnitude(outcome.allowed), kLeastNormal);
  return {hull(outcome.allowed, point(0)), then(outcome.drift, Drift::of(loss))};
}

// Any better precision, or fusing with the next operation, gives a value between the exact one and its f32 rounding.
Outcome in_f32_or_better(const Enclosure& exact, const Plan& plan, int bits) {
  const Outcome outcome = or_skipped(to_float(exact, {}, plan, bits), exact);
  return plan.fast() ? or_flushed(outcome) : outcome;
}

Outcome approximately(const Enclosure& exact, const Drift& drift, const Plan& plan) {
  Outcome outcome = {widened(exact, drift), drift.within(magnitude(exact))};
  const Format& format = format_of(Scalar::F32);
  if (Enclosure& y = outcome.allowed; plan.overflows && exceeds(y, format)) {
    y.specials |= overflows_of(y, format);
    outcome.drift = Drift::of(kUnbounded);
  }
  return plan.fast() ? or_flushed(outcome) : outcome;
}

Outcome approximately_with_sign(const Enclosure& exact, Mag relative, const Plan& plan) {
  const Mag floor = may_be_subnormal(exact) ? kSubnormalUlps : 0;
  return with_sign_of(exact, approximately(exact, Drift::of(floor, relative), plan));
}

}  // namespace tpcheck::rules
