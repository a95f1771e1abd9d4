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

double claim_shortfall(const Claim& claim, const Bound& bound, const SizeBox& box) {
  const Range first = claim.first.range(box);
  const Range second = claim.second.range(box);
  const auto beyond = [](double value, double limit) { return value > limit ? value - limit : 0; };
  const auto one = [&](const Enclosure& computed, const Enclosure& ideal, const Drift& drift) -> double {
    if (may_be(ideal, kNotANumber) || may_be(computed, kNotANumber)) return kInfinity;
    switch (claim.kind) {
      case Claim::Kind::Finite: return computed.specials == kNoSpecial ? 0 : kInfinity;
      case Claim::Kind::Exact: return drift.absolute.value;
      case Claim::Kind::InRange:
        return std::max(beyond(first.hi, least(computed)), beyond(greatest(computed), second.lo));
      case Claim::Kind::Error:
        return first.lo < 0 || second.lo < 0 ? kInfinity : error_shortfall(drift, ideal, first.lo, second.lo);
      case Claim::Kind::RmsError: break;
    }
    TPCHECK_UNREACHABLE();
  };
  const Grid<double> shortfalls = map_cells(bound.computed.extents(), one, bound.computed, bound.ideal, bound.drift);
  return *std::max_element(shortfalls.cells().begin(), shortfalls.cells().end());
}

}  // namespace tpcheck
