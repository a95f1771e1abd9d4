#include "checkers/rules/record.h"

#include "checkers/rules/rounding.h"

namespace tpcheck::rules {
namespace {

// A float is rounded to f32 and then to f16. That adds no significant bits, so the way back to its own type is exact.
// An integer that fits i16 is unchanged, and the record has no meaning for one that does not.
Outcome saved(const Enclosure& x, Scalar type, const Plan& plan) {
  if (!is_float(type)) {
    const Format& half = format_of(Scalar::I16);
    return x.lo >= half.lowest && x.hi <= half.highest ? Outcome{x, {}} : unrestricted();
  }
  const int bits = format_of(type).precision;
  const Outcome single = type == Scalar::F64 ? rounded(x, {Scalar::F32}, plan, bits) : Outcome{x, {}};
  const Outcome half = rounded(single.allowed, {Scalar::F16}, plan, bits);
  return {half.allowed, then(single.drift, half.drift)};
}

}  // namespace

Bound recorded(const Bound& param, Scalar type, const Plan& plan) {
  const auto value = [&](const Enclosure& x) { return saved(x, type, plan).allowed; };
  const auto error = [&](const Enclosure& x, const Enclosure& ideal, const Drift& before) {
    const Outcome outcome = saved(x, type, plan);
    if ((outcome.allowed.specials & ~x.specials) != kNoSpecial) return Drift::of(kUnbounded);
    Drift drift = then(before, outcome.drift);
    drift.absolute = min(drift.absolute, farthest(outcome.allowed, ideal));
    return drift.within(magnitude(ideal));
  };
  const Extents& extents = param.computed.extents();
  return {map_cells(extents, value, param.computed), param.ideal,
          map_cells(extents, error, param.computed, param.ideal, param.drift), param.norms};
}

}  // namespace tpcheck::rules
