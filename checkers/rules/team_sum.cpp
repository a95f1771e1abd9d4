#include "checkers/rules/team_sum.h"

#include "checkers/rules/kernel_order.h"
#include "checkers/rules/order_error.h"

namespace tpcheck::rules {
namespace {

// Up to this depth, no partial sum grows by more than 1% through its roundings.
constexpr int64_t kDeepestSum = 1 << 17;

// Over the last m of L turns. After turn j the lanes still lack more than (L - 1 - j) W of the n <= L W terms.
double share_lacking(double m, double turns) { return m > 2 ? quotient_ends((m - 1) * (m - 2), 2 * turns).down : 0; }

// For a sum whose roundings, each within u of a result, have results that add up to `count` times the exact total.
Mag error_of_roundings(Mag count, double depth) { return count * kHalfUlp * (1 + compounded(depth * kHalfUlp)); }

}  // namespace

std::optional<TeamSum> TeamSum::of(const op::Accumulation& accumulation, Extent length, const Plan& plan) {
  if (plan.any_kernel() || accumulation.acc != Rounding{} || length.lo < 1) return std::nullopt;
  TeamSum sum;
  sum.length_ = length;
  sum.orders_ = row_orders(plan, accumulation, length);
  for (const SumOrder& order : sum.orders_) {
    if (order.depth() > kDeepestSum) return std::nullopt;
    const int64_t turns = order.terms_in(0);
    sum.teams_.push_back({static_cast<double>(turns), static_cast<int>(order.depth() - (turns - 1))});
    const auto depth = static_cast<double>(order.depth());
    sum.by_depth_ = max(sum.by_depth_, error_of_roundings(depth, depth));
  }
  return sum;
}

// The results of one turn, or of one level of the tree, add up to the total less the terms that they lack. A shorter
// row with the same team has a smaller bound, as long as r <= 1.
std::vector<Roundings> TeamSum::roundings() const {
  std::vector<Roundings> all;
  all.reserve(teams_.size());
  for (const auto& [turns, levels] : teams_) all.push_back({turns - 1 + levels, share_lacking(turns - 1, turns)});
  return all;
}

// As above, but only sums beyond the capacity C count. A sum of k terms is at most k times the largest. It is also k
// times the least and a part of the row's surplus over that, so it is beyond C only if that part is more than the share
// 1 - k least / C of it.
Mag TeamSum::relative_error(const PositiveTerms& terms) const {
  const double ratio = terms.least > 0 ? std::min(quotient_ends(terms.least, terms.mean.value).down, 1.0) : 0;
  const Mag surplus_share = sum_ends(1, -ratio).up;
  const Mag surplus = terms.mean * surplus_share * static_cast<double>(length_.hi);
  const double exact_terms = terms.capacity > 0 ? quotient_ends(terms.capacity, terms.largest.value).down : 0;
  const auto share_that_rounds = [&](double k) -> Mag {
    if (k <= exact_terms || Mag(terms.least) * k + surplus <= terms.capacity) return 0;
    const double room = terms.capacity > 0 ? excess(1, Mag(terms.least) * k / terms.capacity) : 0;
    return room > 0 ? min(1, surplus_share / room) : 1;
  };
  Mag worst;
  for (const auto& [turns, levels] : teams_) {
    const double inexact = turns - std::clamp(std::floor(exact_terms), 1.0, turns);
    const Mag relieved = sum_ends(inexact, -product_ends(share_lacking(inexact, turns), ratio).down).up;
    Mag count = share_that_rounds(1) + min(relieved, share_that_rounds(turns) * inexact);
    for (int level = 1; level <= levels; ++level) count += share_that_rounds(std::ldexp(turns, level));
    worst = max(worst, error_of_roundings(count, turns + levels));
  }
  return worst;
}

Mag TeamSum::error_per_term(Mag largest) const {
  const Mag by_depth = by_depth_ * largest;
  if (!(largest > 0x1p-100 && largest < 0x1p60)) return by_depth;
  const AlikeTerms terms = {.largest = round_unbounded(largest.value, Scalar::F32, Direction::Up),
                            .bits = format_of(Scalar::F32).precision};
  Mag worst;
  for (const SumOrder& order : orders_) worst = max(worst, error_in_order({order}, terms, false));
  return min(by_depth, worst / static_cast<double>(length_.lo));
}

// Let the deviation be t times the mean's magnitude m. The mean of the terms' magnitudes is at most m sqrt(1 + t^2), so
// the bound by depth serves from some t = T on.
//
// Below T, a sum of k terms is under k m R, where R is 1.01 times the lesser of 1 + T sqrt(n / k) and
// sqrt((1 + T^2) n / k). So its ulp is at most q = 2 u k m R. An addition rounds to an ulp only if an element under it
// is no multiple of that ulp, and is the first on that element's way up to round to it or to a larger one. So each
// element that is no multiple of q costs less than q in all such sums. It is below 2^(bits - 1) q = h m, and the
// variance allows only n t^2 / (1 - h)^2 of those. The top levels of the tree are counted apart, as many as it takes to
// keep h small.
Mag TeamSum::error_per_term(Mag largest, int bits, Mag deviation) const {
  const auto length = static_cast<double>(length_.hi);
  const double few = std::ldexp(1.0, format_of(Scalar::F32).precision - 1 - bits);
  Mag worst;
  for (const auto& [turns, levels] : teams_) {
    int top_levels = 0;
    while (top_levels <= levels && std::min(std::ldexp(turns, levels - top_levels), length) > few) ++top_levels;
    if (top_levels > levels) return kUnbounded;
    if (by_depth_ == 0) return 0;
    const double k = std::min(std::ldexp(turns, levels - top_levels), length);
    const double fineness = k / few / 2;
    const Mag spread = sqrt(Mag(length) / k);
    const double threshold =
        std::min((1 - fineness) * std::sqrt(by_depth_.value / (2 * kHalfUlp * k)), 0.5 / spread.value);
    const Mag root = sqrt(1 + Mag(threshold) * threshold);
    const Mag reach = min(1 + spread * threshold, spread * root) * 1.01;
    const double room = excess(1, reach * fineness);
    const Mag above = by_depth_ * root / threshold;
    const Mag below = reach * (2 * kHalfUlp * k) * threshold / room / room;
    worst = max(worst, max(above * deviation, below * deviation + largest * (1.01 * kHalfUlp * top_levels)));
  }
  return worst;
}

}  // namespace tpcheck::rules
