#include "numeric/row_facts.h"

#include "numeric/lane_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "numeric/row_facts.cpp"
#include <hwy/foreach_target.h>

#include "numeric/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::HWY_NAMESPACE {
namespace {

struct Hull {
  HWY_INLINE Hull() : all(in_every_lane(nothing())) {}

  HWY_INLINE void add(const Cells& x) {
    all = {min(all.lo, x.lo), max(all.hi, x.hi), min(all.quantum, x.quantum), hn::Or(all.tag, x.tag)};
  }

  HWY_INLINE Enclosure value() const {
    uint8_t specials = kNoSpecial;
    for (const Special special : {kPlusInfinity, kMinusInfinity, kNotANumber})
      specials |= any(!is_zero(hn::And(all.tag, tag_of(special)))) ? special : kNoSpecial;
    return {least_lane(all.lo), greatest_lane(all.hi), static_cast<int16_t>(least_lane(all.quantum)), specials};
  }

  Cells all;
};

// Whether a double holds every multiple of 2^quantum up to this computed sum of such multiples, and so all are exact.
bool is_exact(double sum, int quantum) {
  return sum == 0 ? quantum > -1000 : std::abs(quantum) < 900 && sum < tpcheck::power_of_two(quantum + 53);
}

Enclosure hull_in_lanes(Enclosures row) {
  Hull hull;
  for_each_place(std::ssize(row), [&](Place at) { hull.add(at(row)); });
  return hull.value();
}

std::optional<RowFacts> facts_in_lanes(Enclosures row) {
  Hull hull;
  Truths is_plain = all_lanes(true);
  Reals least = kInfinity, greatest_lo = -kInfinity, widest = 0;
  Total unmasked, nonzero, positive, negative, size;
  for_each_place(std::ssize(row), [&](Place at) {
    const Cells x = at(row);
    hull.add(x);
    is_plain = is_plain & (is_within(x, kLargestRegular) | is_masked(x));
    least = min(least, mignitude(x));
    greatest_lo = max(greatest_lo, min(x.lo, x.hi));
    widest = max(widest, x.hi - x.lo);
    unmasked.add(at, only(has_reals(x), 1));
    nonzero.add(at, only(magnitude(x) > 0, 1));
    positive.add(at, max(x.hi, 0));
    negative.add(at, max(-x.lo, 0));
    size.add(at, magnitude(x));
  });
  RowFacts facts = {hull.value(),
                    static_cast<int64_t>(unmasked.value()),
                    static_cast<int64_t>(nonzero.value()),
                    least_lane(least),
                    greatest_lane(greatest_lo),
                    greatest_lane(widest)};
  if (any(!is_plain) || facts.unmasked == 0) return std::nullopt;
  // Where ends are not multiples of the quantum, the members' exact sum is still at most the ends' rounded one.
  const double growth = is_exact(size.value(), facts.hull.quantum) ? 1 : 1 + Total::error(std::ssize(row));
  facts.positive = positive.value() * growth;
  facts.negative = negative.value() * growth;
  facts.magnitude = size.value() * growth;
  return facts;
}

// A sum with the exact error of each addition, which are added up plainly.
class CompensatedTotal {
 public:
  HWY_INLINE CompensatedTotal() : sums_(), errors_(), doubts_() {}

  HWY_INLINE void add(Place at, Reals terms) {
    const Reals error = error_of_sum(sums_.strands(at), terms);
    sums_.add(at, terms);
    errors_.add(at, error);
    doubts_.add(at, abs(error));
  }

  HWY_INLINE Ends<double> value(int64_t count) const {
    double sum = 0;
    double error = errors_.value();
    double doubt = doubts_.value();
    for (const double strand : sums_.each()) {
      error += detail::error_of_sum(sum, strand);
      doubt += std::abs(detail::error_of_sum(sum, strand));
      sum += strand;
    }
    doubt *= 2 * Total::error(count);
    return {sum_ends(sum, error - doubt).down, sum_ends(sum, error + doubt).up};
  }

 private:
  Total sums_, errors_, doubts_;
};

std::optional<Enclosure> sum_in_lanes(Enclosures row) {
  CompensatedTotal lo, hi;
  Reals quantum = kZeroQuantum;
  Truths is_plain = all_lanes(true);
  for_each_place(std::ssize(row), [&](Place at) {
    const Cells x = at(row);
    is_plain = is_plain & is_ordinary(x);
    quantum = min(quantum, x.quantum);
    lo.add(at, x.lo);
    hi.add(at, x.hi);
  });
  if (any(!is_plain)) return std::nullopt;
  return tpcheck::between(lo.value(std::ssize(row)).down, hi.value(std::ssize(row)).up,
                          static_cast<int>(least_lane(quantum)));
}

// A rounded difference keeps its sign, and errs relatively. A square that underflows loses less than 2^-1074.
std::optional<Enclosure> squares_in_lanes(Enclosures row, const Enclosure& centre) {
  Total lo, hi;
  Reals quantum = centre.quantum;
  Truths is_plain = all_lanes(true);
  Truths are_points = all_lanes(centre.lo == centre.hi);
  const Cells from = in_every_lane(centre);
  for_each_place(std::ssize(row), [&](Place at) {
    const Cells x = at(row);
    const Cells distance = {x.lo - from.hi, x.hi - from.lo};
    is_plain = is_plain & is_within(x, kLargestRegular);
    are_points = are_points & (x.lo == x.hi);
    quantum = min(quantum, x.quantum);
    lo.add(at, mignitude(distance) * mignitude(distance));
    hi.add(at, magnitude(distance) * magnitude(distance));
  });
  if (any(!is_plain)) return std::nullopt;
  const int of_squares = 2 * static_cast<int>(least_lane(quantum));
  if (!any(!are_points) && is_exact(hi.value(), of_squares)) return point(hi.value());
  const double error = Total::error(std::ssize(row));
  return tpcheck::between(std::max(lo.value() * (1 - error) - 0x1p-1020, 0.0), hi.value() * (1 + error) + 0x1p-1020,
                          of_squares);
}

}  // namespace
}  // namespace tpcheck::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpcheck {

HWY_EXPORT(hull_in_lanes);
HWY_EXPORT(facts_in_lanes);
HWY_EXPORT(sum_in_lanes);
HWY_EXPORT(squares_in_lanes);

Enclosure hull_of_row(Enclosures row) { return HWY_DYNAMIC_DISPATCH(hull_in_lanes)(row); }
std::optional<RowFacts> facts_of(Enclosures row) { return HWY_DYNAMIC_DISPATCH(facts_in_lanes)(row); }
std::optional<Enclosure> sum_of_row(Enclosures row) { return HWY_DYNAMIC_DISPATCH(sum_in_lanes)(row); }

std::optional<Enclosure> sum_of_squares(Enclosures row, const Enclosure& centre) {
  return HWY_DYNAMIC_DISPATCH(squares_in_lanes)(row, centre);
}

}  // namespace tpcheck
#endif
