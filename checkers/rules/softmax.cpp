// Below, m is the row's maximum, S the sum of e^(x - m), which lies in [1, n], and w = e^(x - m) / S a term's weight.
// Relative errors are bounds on logarithms of ratios, so they add. u is kHalfUlp and U is kUlp.
#include "checkers/rules/softmax.h"

#include "checkers/rules/accuracy.h"
#include "checkers/rules/half_functions.h"
#include "checkers/rules/plain_outcomes.h"
#include "checkers/rules/rounding.h"
#include "checkers/rules/softmax_rows.h"
#include "checkers/rules/team_sum.h"
#include "reference/reduce.h"

namespace tpcheck::rules {
namespace {

using Row = std::vector<Enclosure>;

// A kernel may scale x and m by log2(e) before it subtracts them, or fold m into log S, and so err by a few u |m|.
// Beyond this magnitude, which leaves room for an additive mask of -10000, those forms no longer count as stable.
constexpr double kLargestStableShift = 11000;

// Up to there, scaled values stay below 2^14. So two roundings move an exponent by 2 * 2^-11 ln 2 at most.
constexpr double kLargestShiftError = 0.694 * 0x1p-10;

// A probability this small has no say in the others.
constexpr double kNegligibleWeight = 0x1p-100;

// Of the terms of S.
TermCounts census_of(Enclosures row, Extent copies, const Enclosure& top, Mag threshold) {
  const TermCounts cells = count_terms(row, least(top), threshold);
  return {std::max<int64_t>(cells.all * copies.hi, 1), std::max<int64_t>(cells.heavy * copies.hi, 1),
          cells.light_sum * static_cast<double>(copies.hi)};
}

// For a difference of at most `gap` between two multiples of 2^quantum.
Mag subtraction_error(Mag gap, int quantum) {
  return holds(Scalar::F32, quantum, gap) && quantum >= -126 ? 0 : rounding_error(gap, {}) + kLeastNormal;
}

// The errors of S, where some weight is at least `heaviest`.
struct ExponentialSum {
  ExponentialSum(Enclosures row, Extent copies, const op::Accumulation& accumulation, const Plan& plan,
                 double heaviest = 0)
      : half(plan),
        top(reference::largest<double>(row)),
        length{std::ssize(row) * copies.lo, std::ssize(row) * copies.hi} {
    const Mag u = max(unit_roundoff(accumulation.acc), kHalfUlp);
    const TermCounts census = census_of(row, copies, top, u * 0.25);
    const auto n = static_cast<double>(census.all);
    const Summation summation = row_summation(accumulation, length, plan);
    const Spills& spills = summation.spills;
    of_spilling_once = spills.once_each().relative;
    const Mag underflow =
        (max(underflow_error(accumulation.acc), kLeastNormal) + spills.once_each().floor + half.floor) * (2 * n);
    log_count = Mag(std::log(n)) * kLibraryMargin;
    // Subtracting m errs by u |x - m|. So does scaling by log2(e), twice for a kernel that scales x and m apart.
    slope = plan.any_kernel() ? kFastExpSlope + 3 * kHalfUlp + half.slope : kHalfUlp;
    scaling_error = plan.any_kernel() ? Mag(std::min(magnitude(top), kLargestStableShift)) * (2 * kHalfUlp) : 0;
    shift_error = plan.any_kernel() ? stable_shift_error(magnitude(top)) : 0;
    const Enclosure all = hull_of(row);
    is_masked = !is_finite(all);
    widest_gap = has_reals(all) ? sum_ends(all.hi, -all.lo).up : 0;
    of_subtracting = plan.any_kernel() ? kUnbounded : subtraction_error(widest_gap, all.quantum);
    // sum w (m - x) is the entropy of w less log S, so at most log n.
    const Mag of_terms = kExpError + half.error + min(slope * log_count, of_subtracting) + shift_error + underflow;
    // An online softmax rescales a term once for each larger one, at the cost of an exp and a product. The weights
    // fall as that count rises, so its weighted mean is at most (n - 1) / 2, and n - 1 times the weight of the rest.
    const Mag of_rescaling = plan.any_kernel() ? kExpError + u : 0;
    const auto of_adding = [&](int64_t count) {
      const Mag rescalings = min(0.5, sum_ends(1, -heaviest).up) * static_cast<double>(count - 1);
      // A built-in kernel's terms are f32 values, or else err far less than kExpError before they round to f32.
      if (!plan.any_kernel() && accumulation.acc == Rounding{})
        return compounded(u) * static_cast<double>(std::min(count - 1, summation.depth));
      return rescalings * of_rescaling + log_error_of_sum(count, summation);
    };
    // An addition errs by no more than its smaller operand, unless it is stochastic. So a sum of light terms adds
    // between nothing and twice its computed value, and the heavy ones err as if they were alone. Only a term that is
    // light itself, though it was counted as heavy, is rescaled for a light one. Rounding a sum of parts doubles that
    // again.
    const Mag growth = growth_of_sum(census.all, summation);
    const Mag excess_of_light = expm1(of_terms + slope * kWidestGap + of_rescaling * n);
    const Mag of_light = census.light_sum * (1 + excess_of_light) * growth * (spills.empty() ? 2 : 4) +
                         excess_of_light * u * (0.25 * static_cast<double>(census.heavy));
    const bool is_stochastic = accumulation.acc.is_stochastic() || spills.may_be_stochastic();
    const Mag by_weight = is_stochastic ? kUnbounded : of_adding(census.heavy) + compounded(of_light * growth);
    error = of_terms + min(of_adding(census.all), by_weight);
    // No term is above 1, but for its error.
    const Mag largest = (1 + expm1(of_terms)) * n * growth;
    if (largest > format_of(accumulation.acc.type).highest || spills.overflow(largest, 2, true)) error = kUnbounded;
  }

  // The absolute error of log S.
  Mag log_error(const Plan& plan) const {
    const Mag size = log_count + error;
    if (plan.any_kernel()) return error + kFastLogNearOne + size * kFastLogError;
    const Mag rounded = size * (1 + kLogError);
    return error + min(size, rounded.bounded() ? power_of_two(exponent_of(rounded.value)) : kInfinity) * kLogError;
  }

  HalfExponential half;
  Enclosure top;
  Extent length;
  bool is_masked = false;
  Mag of_spilling_once;
  Mag widest_gap;      // Between two real elements.
  Mag of_subtracting;  // The error of any x - m in the built-in kernels.
  Mag log_count;
  Mag scaling_error;  // Of taking m to base 2 and back.
  Mag slope;          // The error of e^(x - m) for each unit of m - x,
  Mag shift_error;    // and the part that depends on |m|.
  Mag error;          // Of S; unbounded where it may overflow.
};

// The error that a numerator and its division add to S's, but for the part that grows with m - x: an exp, and a
// division or a reciprocal and a product. A user's numerator may also be rescaled once, or be e^(x - m - log S).
Mag numerator_error(const ExponentialSum& sum, const Plan& plan) {
  if (!plan.any_kernel()) return kExpError + compounded(kHalfUlp);
  const Mag direct = kExpError + sum.half.error + kFastDivisionError + kHalfUlp;
  const Mag of_logarithm = kFastLogNearOne + sum.log_count * (kFastLogError + sum.slope);
  return direct + kExpError + kHalfUlp + of_logarithm + sum.shift_error;
}

// S is at least its largest term, give or take the accumulator's rounding of it. In the built-in kernels that term is
// the largest numerator; a user's kernel may compute the two apart. Rounding is monotone and x <= m, so scaling raises
// the one and lowers the other by one rounding each: the shift's error counts once.
Mag highest_probability(const ExponentialSum& sum, const Rounding& acc, const Plan& plan) {
  const Mag mismatch =
      plan.any_kernel() ? expm1(numerator_error(sum, plan) + kExpError + sum.half.error + sum.of_spilling_once) : 0;
  return (1 + mismatch) * (1 + (acc == Rounding{} ? 0 : compounded(unit_roundoff(acc))));
}

// The peak of a y - b y^2 for y up to `size`, give or take the roundings of doubles.
double peak_of(double a, double b, double size) {
  const double y = b > 0 ? std::min(size, a / (2 * b)) : size;
  return y * (a - b * y);
}

// In the built-in kernels a numerator is the very term that was summed, so their errors cancel as y nears 1, and the
// largest term is exactly 1. To first order, y errs by y times: the sum's error, and sum_j w_j (e_i - e_j) for the
// terms' errors e. Those are at most E + u (m - x), or E + `of_subtracting`.
//
// If the element is the largest, the others weigh 1 - y, and sum w (m - x) is at most (1 - y) (log n + logit y). If
// not, y <= 1 / 2, the others but the largest weigh at most 1 - 2y, and their sum w (m - x) is at most
// (1 - 2y) log n + (1 - y) / e; its own m - x is at most -logit y. The peak of y (1 - y) |logit y| is 0.224.
//
// As y <= 1 / S, the least term over the mean one is at least y n e^-gap, where no element is -inf.
Mag first_order_error(const ExponentialSum& sum, const TeamSum& order, double size) {
  const double least = sum.is_masked ? 0 : static_cast<double>(sum.length.lo) * std::exp(-sum.widest_gap.value);
  const double log_count = sum.log_count.value * kHalfUlp;
  const double of_term = kExpError + min(sum.of_subtracting, kWidestGap * kHalfUlp).value;
  double worst = 0;
  for (const auto& [most, relief] : order.roundings()) {
    const auto peak = [&, a = most * kHalfUlp, b = relief * least * kHalfUlp](double each, double spread, double rest) {
      const double as_largest = peak_of(a + each + spread, b + each + spread, size) + 0.224 * rest;
      const double as_other = peak_of(a + 2 * each + spread, b + 3 * each + 2 * spread, std::min(size, 0.5));
      return std::max(as_largest, as_other + 0.317 * rest);
    };
    worst = std::max(worst, std::min(peak(of_term, 0, 0), peak(kExpError, log_count, kHalfUlp)));
  }
  return Mag(worst) * (1 + 0x1p-30);
}

// For results of at most this `size`, which err by at most `relative` in all. The terms of higher order are a few
// products of two errors, each within that.
Mag built_in_error(const ExponentialSum& sum, double size, Mag relative, const op::Accumulation& accumulation,
                   const Plan& plan) {
  const std::optional<TeamSum> order = TeamSum::of(accumulation, sum.length, plan);
  if (!order || relative > 0.01) return kUnbounded;
  const Mag before = first_order_error(sum, *order, size) + relative * relative * 8 * size;
  return before + rounding_error(min(size + before, 1), {});
}

// e^(slope gap) - 1 is convex, so it lies under its chord up to the widest gap. Nothing if any result is allowed.
std::optional<ProbabilityError> probability_error(Enclosures row, Extent copies, Enclosures exact,
                                                  const op::Accumulation& accumulation, const Plan& plan) {
  if (may_be(exact[0], kNotANumber)) return std::nullopt;
  const Enclosure heaviest = reference::largest<double>(exact);
  const ExponentialSum sum(row, copies, accumulation, plan, has_reals(heaviest) ? heaviest.lo : 0);
  if (!sum.error.bounded()) return std::nullopt;
  const Mag base = expm1(numerator_error(sum, plan) + sum.error);
  const Mag slope = (1 + base) * (expm1(sum.slope * kWidestGap) / kWidestGap);
  const Mag relative = base + slope * min(sum.widest_gap, kWidestGap);
  return ProbabilityError{sum.top.hi,
                          base,
                          slope,
                          built_in_error(sum, magnitude(heaviest), relative, accumulation, plan),
                          sum.half.floor * (1 + base),
                          highest_probability(sum, accumulation.acc, plan)};
}

// (x - m) - log S rounds twice, each time by at most u |y|. x - (m + log S) adds u |m + log S|, and working in base 2
// adds two products by rounded constants.
Drift log_softmax_drift(const ExponentialSum& sum, const Plan& plan) {
  const Mag of_folding = plan.any_kernel() ? (magnitude(sum.top) + sum.log_count) * kHalfUlp + sum.scaling_error : 0;
  const Mag relative = compounded(plan.any_kernel() ? 3 * kUlp : kUlp);
  return Drift::of((sum.log_error(plan) + of_folding) * (1 + relative), relative);
}

Outcome log_probability(const Enclosure& y, Drift drift, Mag before_rounding, const Plan& plan) {
  if (may_be(y, kNotANumber) || !drift.floor.bounded()) return unrestricted();
  drift.absolute = before_rounding + rounding_error(before_rounding + magnitude(y), {});
  return limited(approximately(y, drift, plan), -kInfinity, plan.any_kernel() ? kInfinity : 0);
}

}  // namespace

Mag stable_shift_error(Mag top) { return min(top * (2 * kHalfUlp), kLargestShiftError); }

std::vector<Outcome> softmax(const Row& row, Extent copies, const Row& exact, const op::Accumulation& accumulation,
                             const Plan& plan) {
  const std::optional<ProbabilityError> error = probability_error(row, copies, exact, accumulation, plan);
  if (!error) return {row.size(), unrestricted()};
  const auto any = [&](const Enclosure& x) {
    return has_reals(x) ? Outcome{between(0.0, error->ceiling.value), Drift::of(kUnbounded)} : Outcome{point(0), {}};
  };
  if (!error->slope.bounded()) return reference::each(any, row);
  Row allowed(row.size());
  std::vector<Drift> drifts(row.size());
  allow_probabilities(row, exact, *error, allowed.data(), drifts.data());
  return reference::each([](const Enclosure& y, const Drift& drift) { return Outcome{y, drift}; }, allowed, drifts);
}

bool plain_softmax(Enclosures row, Enclosures exact, const op::Accumulation& accumulation, const Plan& plan,
                   Enclosure* results) {
  const std::optional<ProbabilityError> error = probability_error(row, {1, 1}, exact, accumulation, plan);
  if (!error || !error->slope.bounded()) return false;
  allow_probabilities(row, exact, *error, results, nullptr);
  return true;
}

std::vector<Outcome> log_softmax(const Row& row, Extent copies, const Row& exact, const op::Accumulation& accumulation,
                                 const Plan& plan) {
  const ExponentialSum sum(row, copies, accumulation, plan);
  const Drift drift = log_softmax_drift(sum, plan);
  const Mag before_rounding = sum.log_error(plan) + sum.of_subtracting;
  return reference::each([&](const Enclosure& y) { return log_probability(y, drift, before_rounding, plan); }, exact);
}

// Only for any kernel is the error linear in the result.
bool plain_log_softmax(Enclosures row, Enclosures exact, const op::Accumulation& accumulation, const Plan& plan,
                       Enclosure* results) {
  if (!plan.any_kernel()) return false;
  const Drift drift = log_softmax_drift(ExponentialSum(row, {1, 1}, accumulation, plan), plan);
  if (!drift.floor.bounded()) return false;
  for (const int64_t i : approximate_each(exact, exact, {drift}, results))
    results[i] = log_probability(exact[i], drift, kUnbounded, plan).allowed;
  return true;
}

// m + log S. In base 2, the sum is rounded before it is scaled back.
Outcome log_sum_exp(const Row& row, Extent copies, const Enclosure& exact, const op::Accumulation& accumulation,
                    const Plan& plan) {
  const ExponentialSum sum(row, copies, accumulation, plan);
  const Mag of_base = plan.any_kernel() ? sum.scaling_error + sum.log_count * kUlp : 0;
  const Drift before_rounding = Drift::of(sum.log_error(plan) + of_base);
  if (may_be(exact, kNotANumber | kPlusInfinity) || !before_rounding.absolute.bounded()) return unrestricted();
  const Outcome result = in_f32_or_better(widened(exact, before_rounding), plan);
  return {result.allowed, then(before_rounding, result.drift)};
}

// Moving each x by at most e moves log y and logit y by at most 2e. So y moves by at most tanh(e / 2), and by 2e times
// the greatest y (1 - y) between its two values. Elements whose probabilities are negligible before and after, as under
// a finite mask, may move by any amount: leaving them out changes the others by a factor within n times that weight.
std::vector<Drift> softmax_drifts(const std::vector<Drift>& drifts, Extent copies, const Row& exact, const Row& ideal) {
  const auto is_negligible = [](const Enclosure& y, const Enclosure& z) { return hull(y, z).hi <= kNegligibleWeight; };
  Mag moved;
  Mag left_out;
  for (size_t i = 0; i < drifts.size(); ++i) {
    if (is_negligible(exact[i], ideal[i])) {
      left_out += kNegligibleWeight * static_cast<double>(copies.hi);
    } else {
      moved = max(moved, drifts[i].absolute);
    }
  }
  const Mag error = moved + compounded(left_out) * 2;
  const Mag growth = expm1(error * 2);
  const Mag at_half = min(error * 0.5, Mag(std::tanh(error.value / 2)) * kLibraryMargin);
  const auto one = [&](const Enclosure& y, const Enclosure& z) {
    if (is_negligible(y, z)) return Drift::of(kNegligibleWeight);
    const double top = hull(y, z).hi;
    const Mag by_slope = top < 0.5 ? error * 2 * top * sum_ends(1, -top).up : kUnbounded;
    return Drift{min(at_half, by_slope), 0, growth};
  };
  return reference::each(one, exact, ideal);
}

}  // namespace tpcheck::rules
