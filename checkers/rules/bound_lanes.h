// What bound.h does with outcomes, in vectors, for finite cells. See numeric/lanes.h.
#if defined(TPCHECK_BOUND_LANES_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TPCHECK_BOUND_LANES_H
#undef TPCHECK_BOUND_LANES_H
#else
#define TPCHECK_BOUND_LANES_H
#endif

#include "checkers/rules/bound.h"
#include "numeric/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::HWY_NAMESPACE {

// Bounds are rounded to nearest here, not up. This factor covers hundreds of such roundings, even of a size at which an
// error of f32 is about to double.
inline constexpr double kRoundedBounds = 1 + 0x1p-20;

// For a relative error of at most 1. The last term covers the rounding of an end that moves.
HWY_INLINE Cells widened(const Cells& x, Reals absolute, Reals floor, Reals relative) {
  const auto reach = [&](Reals end) {
    const Reals error = min(absolute, floor + relative * abs(end));
    return error * kRoundedBounds + only(error > 0, abs(end) * 0x1p-52);
  };
  return {x.lo - reach(x.lo), x.hi + reach(x.hi)};
}

HWY_INLINE Cells widened(const Cells& x, const Drift& drift) {
  return widened(x, drift.absolute.value, drift.floor.value, drift.relative.value);
}

HWY_INLINE Cells limited(const Cells& x, Reals lo, Reals hi) { return {max(x.lo, lo), min(x.hi, hi)}; }

HWY_INLINE Cells with_sign_of(const Cells& sign, const Cells& x) {
  return limited(x, only(sign.lo < 0, -kInfinity), only(sign.hi > 0, kInfinity));
}

}  // namespace tpcheck::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
