#include "checkers/prove/shortfall.h"

#include "core/error.h"

namespace tpcheck {
namespace {

// How far min(absolute, floor + relative y) exceeds a + r y for some magnitude y of the ideal. From y = turn on, the
// absolute bound is within the limit; before it, both sides are linear, so the ends decide.
double error_shortfall(const Drift& drift, const Enclosure& ideal, double a, double r) {
  if (!drift.absolute.bounded()) return kInfinity;
  const double smallest = has_reals(ideal) ? mignitude(ideal) : 0;
  const auto limit = [&](double y) { return sum_ends(a, product_ends(r, y).down).down; };
  // Like terms cancel first, so that a claim of exactly the unit roundoff is met.
  const auto linear = [&](double y) {
    return sum_ends(sum_ends(drift.floor.value, -a).up, product_ends(sum_ends(drift.relative.value, -r).up, y).up).up;
  };
  const Mag turn = Mag(std::max(sum_ends(drift.absolute.value, -a).up, 0.0)) / r;
  const double last = std::clamp(turn.value, smallest, std::max(smallest, magnitude(ideal)));
  return std::min(drift.absolute.value - limit(smallest), std::max(linear(smallest), linear(last)));
}

}  // namespace

double shortfall_of(const Demand& demand, const rules::Element& x) {
  const auto [kind, first, second] = demand;
  const auto beyond = [](double value, double limit) { return value > limit ? value - limit : 0; };
  if (may_be(x.ideal, kNotANumber) || may_be(x.computed, kNotANumber)) return kInfinity;
  switch (kind) {
    case Claim::Kind::Finite: return x.computed.specials == kNoSpecial ? 0 : kInfinity;
    case Claim::Kind::Exact: return x.error().value;
    case Claim::Kind::InRange: return std::max(beyond(first, least(x.computed)), beyond(greatest(x.computed), second));
    case Claim::Kind::Error:
      return first < 0 || second < 0 ? kInfinity : error_shortfall(x.drift, x.ideal, first, second);
    case Claim::Kind::RmsError: break;
  }
  TPCHECK_UNREACHABLE();
}

Demand demand_of(const Claim& claim, const SizeBox& box) {
  const Range first = claim.first.range(box);
  return {claim.kind, claim.kind == Claim::Kind::InRange ? first.hi : first.lo, claim.second.range(box).lo};
}

double claim_shortfall(const Claim& claim, const Bound& bound, const SizeBox& box) {
  const Demand demand = demand_of(claim, box);
  const auto one = [&](const Enclosure& ideal, const Enclosure& computed, const Drift& drift) {
    return shortfall_of(demand, {ideal, computed, drift});
  };
  const Grid<double> shortfalls = map_cells(bound.computed.extents(), one, bound.ideal, bound.computed, bound.drift);
  return *std::max_element(shortfalls.cells().begin(), shortfalls.cells().end());
}

}  // namespace tpcheck
