#include "checkers/rules/plain_outcomes.h"

#include "checkers/rules/accuracy.h"
#include "numeric/lane_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "checkers/rules/plain_outcomes.cpp"
#include <hwy/foreach_target.h>

#include "checkers/rules/bound_lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::rules::HWY_NAMESPACE {
namespace {

using namespace tpcheck::HWY_NAMESPACE;

HWY_INLINE Cells flushed(const Cells& x) {
  const Truths flushes = (x.quantum < -126) & (mignitude(x) < kLeastNormal);
  return {choose(flushes, min(x.lo, 0), x.lo), choose(flushes, max(x.hi, 0), x.hi), x.quantum, x.tag};
}

// Rounding is monotone, so the ends go to the ends.
Leftovers round_in_lanes(Enclosures row, const PlainRounding& rounding, Enclosure* results) {
  const PlainRounding how = rounding;
  const Format format = format_of(how.type);
  Leftovers left;
  for_each_place(std::ssize(row), [&](Place at) {
    const Cells x = at(row);
    const Reals lo = nearest_multiple(x.lo, spacing(format, x.lo));
    const Reals hi = nearest_multiple(x.hi, spacing(format, x.hi));
    Cells y = how.may_skip ? Cells{min(lo, x.lo), max(hi, x.hi), x.quantum}
                           : between(lo, hi, max(x.quantum, exponent_of(spacing(format, mignitude(x)))));
    if (how.flushes) y = flushed(y);
    const Truths is_done = is_within(x, format.highest);
    const Truths is_kept =
        any(!is_done) ? is_masked(x) & all_lanes(how.keeps_masks && format.has_infinity) : all_lanes(false);
    at.put(any(is_kept) ? choose(is_kept, x, y) : y, results);
    at.leave(is_done | is_kept, left);
  });
  return left;
}

void flush_in_lanes(Enclosures row, Enclosure* results) {
  for_each_place(std::ssize(row), [&](Place at) { at.put(flushed(at(row)), results); });
}

bool may_flush_in_lanes(Enclosures row) {
  Truths flushes = all_lanes(false);
  for_each_place(std::ssize(row), [&](Place at) { flushes = flushes | is_below(mignitude(at(row)), kLeastNormal); });
  return any(flushes);
}

// Bounds |log r|, within 0.012. For a fraction f in [0, 1), log2(1 + f) is within 0.008 of f + 0.3466 f (1 - f).
HWY_INLINE Reals depth_of(Reals r) {
  const Reals fraction = from_bits(hn::Or(hn::AndNot(bits_of(-kInfinity), bits_of(r)), bits_of(1))) - 1;
  return (abs(exponent_of(r) + fraction + 0.3466 * fraction * (1 - fraction)) + 0.008) * 0.69315;
}

Leftovers approximate_in_lanes(Enclosures exact, Enclosures operand, const PlainError& how, Enclosure* results) {
  using Depth = PlainError::Depth;
  const PlainError error = how;
  Leftovers left;
  for_each_place(std::ssize(exact), [&](Place at) {
    const Cells y = at(exact);
    const Cells x = at(operand);
    Reals relative = error.drift.relative.value + only(x.lo < 0, error.if_negative.value);
    if (error.slope > 0) {
      const Reals depth = error.depth == Depth::OfSize       ? magnitude(x)
                          : error.depth == Depth::OfNegative ? -x.lo
                                                             : only(y.hi > 0, max(depth_of(y.lo), depth_of(y.hi)));
      relative = relative + error.slope.value * max(min(depth, kDeepestExponent) - error.shallow, 0);
    }
    Reals floor = error.drift.floor.value + error.per_operand.value * magnitude(x);
    if (error.near_one > 0) floor = floor + only((x.lo <= 2) & (x.hi >= 0.5), error.near_one.value);
    const Cells near =
        limited(widened(y, error.drift.absolute.value, floor, relative), error.limits.lo, error.limits.hi);
    const Cells signed_near = with_sign_of(y, near);
    const Truths keeps_sign = x.lo >= error.signed_from;
    const Cells allowed = {choose(keeps_sign, signed_near.lo, near.lo), choose(keeps_sign, signed_near.hi, near.hi)};
    at.put(between(allowed.lo, allowed.hi), results);
    // Near underflow the rules have more terms, which a cell that holds zero may need too.
    const Reals least = min(abs(y.lo), abs(y.hi));
    const Truths is_far_from_underflow = ((least > 1 / kLargestPlain) | (magnitude(y) == 0)) &
                                         !(is_below(allowed.lo, kLeastNormal) | is_below(allowed.hi, kLeastNormal));
    at.leave(is_within(y, kLargestPlain) & is_within(x, kLargestPlain) & is_far_from_underflow & has_reals(allowed),
             left);
  });
  return left;
}

void norm_in_lanes(Enclosures row, Enclosures exact, const NormError& how, Enclosure* results) {
  const NormError error = how;
  for_each_place(std::ssize(row), [&](Place at) {
    const Cells y = at(exact);
    Cells allowed = limited(widened(y, error.drift), -error.limit, error.limit);
    if (error.quotient) {
      const auto& [centre, factor, drift] = *error.quotient;
      const Cells x = at(row);
      const Cells d = {x.lo - centre.hi, x.hi - centre.lo};
      const Cells quotient =
          widened({min(d.lo * factor.lo, d.lo * factor.hi), max(d.hi * factor.lo, d.hi * factor.hi)}, drift);
      allowed = limited(allowed, quotient.lo, quotient.hi);
    } else {
      allowed = with_sign_of(y, allowed);
    }
    at.put(Cells{allowed.lo, allowed.hi, choose((allowed.lo == 0) & (allowed.hi == 0), kZeroQuantum, kNoQuantum)},
           results);
  });
}

}  // namespace
}  // namespace tpcheck::rules::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpcheck::rules {

HWY_EXPORT(round_in_lanes);
HWY_EXPORT(flush_in_lanes);
HWY_EXPORT(may_flush_in_lanes);
HWY_EXPORT(approximate_in_lanes);
HWY_EXPORT(norm_in_lanes);

bool is_plain(const Rounding& rounding) {
  return rounding.mode == Rounding::Mode::Nearest && is_float(rounding.type) && rounding.type != Scalar::F64 &&
         rounding.type != Scalar::TF32;
}

Leftovers round_each(Enclosures x, const PlainRounding& how, Enclosure* results) {
  return HWY_DYNAMIC_DISPATCH(round_in_lanes)(x, how, results);
}

Leftovers flush_each(Enclosures x, Enclosure* results) {
  HWY_DYNAMIC_DISPATCH(flush_in_lanes)(x, results);
  return {};
}

bool may_flush(Enclosures x) { return HWY_DYNAMIC_DISPATCH(may_flush_in_lanes)(x); }

Leftovers approximate_each(Enclosures exact, Enclosures x, const PlainError& error, Enclosure* results) {
  return HWY_DYNAMIC_DISPATCH(approximate_in_lanes)(exact, x, error, results);
}

void allow_norm(Enclosures row, Enclosures exact, const NormError& error, Enclosure* results) {
  HWY_DYNAMIC_DISPATCH(norm_in_lanes)(row, exact, error, results);
}

}  // namespace tpcheck::rules
#endif
