#include "checkers/rules/row_sum.h"

#include "checkers/rules/rounding.h"
#include "kernels/cuda/builtin/sum_order.h"

namespace tpcheck::rules {
namespace {

// Up to this depth, no partial sum grows by more than 1% through its roundings.
constexpr int64_t kDeepestSum = 1 << 17;

int ceil_log2(int64_t count) { return static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1))); }

}  // namespace

std::optional<RowSum> RowSum::of(const op::Accumulation& accumulation, Extent length, const Plan& plan) {
  if (plan.any_kernel() || accumulation.acc != Rounding{} || length.lo < 1) return std::nullopt;
  RowSum sum;
  sum.length_ = length;
  for (const cuda::SumOrder& order : cuda::row_orders(accumulation, length)) {
    if (order.depth() > kDeepestSum) return std::nullopt;
    sum.teams_.push_back({static_cast<double>(order.terms_in(0)), ceil_log2(std::min(order.lanes, order.length))});
  }
  return sum;
}

// Each addition errs by u times its result, and the results of one turn, or of one level of the tree, add up to at most
// the total. After turn j they still lack more than (L - 1 - j) W of the n <= L W terms. Over the last m turns that is
// (m - 1) (m - 2) / 2L of the terms. A shorter row with the same team has a smaller bound, as long as r <= 1.
std::vector<Roundings> RowSum::roundings(double exact_terms) const {
  std::vector<Roundings> all;
  all.reserve(teams_.size());
  for (const auto& [turns, levels] : teams_) {
    const double inexact = turns - std::clamp(std::floor(exact_terms), 1.0, turns);
    double most = inexact + (exact_terms < 1 ? 1 : 0);
    for (int level = 1; level <= levels; ++level) most += std::ldexp(turns, level) > exact_terms ? 1 : 0;
    all.push_back({most, inexact > 2 ? quotient_ends((inexact - 1) * (inexact - 2), 2 * turns).down : 0});
  }
  return all;
}

Mag RowSum::relative_error(double exact_terms, double least_over_mean) const {
  Mag worst;
  for (const auto& [most, relief] : roundings(exact_terms)) {
    const double relieved = product_ends(relief, std::min(least_over_mean, 1.0)).down;
    worst = max(worst, Mag(sum_ends(most, -relieved).up) * kHalfUlp * (1 + compounded(most * kHalfUlp)));
  }
  return worst;
}

// Each addition errs by half an ulp of its result. Rounding is monotone, so a sum of k terms is at most k t for any t
// whose multiples f32 holds.
Mag RowSum::error_per_term(Mag largest) const {
  const Mag by_depth = relative_error(1) * largest;
  if (!(largest > 0x1p-100 && largest < 0x1p100)) return by_depth;
  Mag worst;
  for (const auto& [turns, levels] : teams_) {
    const int spare_bits = format_of(Scalar::F32).precision - levels - ceil_log2(static_cast<int64_t>(turns));
    if (spare_bits < 1) return by_depth;
    const double step = power_of_two(exponent_of(largest.value) + 1 - spare_bits);
    const double term = std::ceil(largest.value / step) * step;
    Mag of_lane;
    for (double done = 1; done < turns;) {
      const double ceiling = power_of_two(exponent_of(next_down((done + 1) * term)) + 1);
      const double reached = std::min(std::floor(ceiling / term), turns);
      of_lane += rounding_error(ceiling, {}) * (reached - done);
      done = reached;
    }
    Mag total = of_lane * power_of_two(levels);
    for (int level = 1; level <= levels; ++level)
      total += rounding_error(std::ldexp(turns * term, level), {}) * power_of_two(levels - level);
    worst = max(worst, total);
  }
  return min(by_depth, worst / static_cast<double>(length_.lo));
}

// Let the deviation be t times the mean's magnitude m. The sum errs by at most g times the mean of the magnitudes,
// which is at most m sqrt(1 + t^2). That serves from some t = T on.
//
// Below T, all partial sums are under n m R, for R = 1.01 sqrt(1 + T^2), so their ulps are at most q = 2 u n m R. An
// addition rounds to an ulp only if an element under it is no multiple of that ulp, and is the first on that element's
// way up to round to it or to a larger one. So each element that is no multiple of q costs less than q in all. Such an
// element is below 2^(bits - 1) q = h m, and the variance allows only n t^2 / (1 - h)^2 of them.
Mag RowSum::error_per_deviation(int bits) const {
  const Mag g = relative_error(1);
  if (g == 0) return 0;
  const Mag un = kHalfUlp * static_cast<double>(length_.hi);
  const Mag fineness = un * power_of_two(bits);
  const double threshold = std::min(excess(1, fineness) * std::sqrt(g.value / (2 * un.value)), 1.0);
  const Mag reach = sqrt(1 + Mag(threshold) * threshold) * 1.01;
  const double room = excess(1, fineness * reach);
  if (threshold == 0 || room == 0) return kUnbounded;
  return max(g * reach / threshold, un * 2 * reach * threshold / room / room);
}

}  // namespace tpcheck::rules
