#include "checkers/rules/element.h"

namespace tpcheck::rules {

Element settled_element(const Outcome& own, const Drift& carried, const Enclosure& ideal) {
  const bool has_new_special = (own.allowed.specials & ~ideal.specials) != kNoSpecial;
  if (has_new_special || may_be(ideal, kNotANumber)) return {ideal, own.allowed, Drift::of(kUnbounded)};
  Drift drift = then(carried, own.drift);
  drift.absolute = min(drift.absolute, farthest(own.allowed, ideal));
  // A relative bound says nothing of an infinite result.
  if (!drift.floor.bounded() || !drift.relative.bounded()) drift = Drift::of(drift.absolute);
  drift = drift.within(magnitude(ideal));
  if (!drift.absolute.bounded()) return {ideal, own.allowed, drift};
  return {ideal, common(own.allowed, widened(ideal, drift)), drift};
}

}  // namespace tpcheck::rules
