// Below, m is the row's maximum, S the sum of e^(x - m), which lies in [1, n], and w = e^(x - m) / S a term's weight.
// Relative errors are bounds on logarithms of ratios, so they add.
#include "checkers/rules/softmax.h"

#include "checkers/rules/accuracy.h"
#include "checkers/rules/rounding.h"
#include "checkers/rules/summation.h"
#include "reference/reduce.h"

namespace tpcheck::rules {
namespace {

using Row = std::vector<Enclosure>;

// A term this far below the maximum is below 2^-158.
constexpr double kWidestGap = 110;

// A kernel may scale x and m by log2(e) before it subtracts them, or fold m into log S, and so err by a few u |m|.
// Beyond this magnitude those forms no longer count as stable.
constexpr double kLargestStableShift = 1024;

struct ExponentialSum {
  ExponentialSum(const Row& row, Extent copies, const op::Accumulation& accumulation, const Plan& plan,
                 Mag heaviest = 0)
      : top(reference::largest<double>(row)) {
    int64_t count = 0;
    for (const Enclosure& x : row) count += has_reals(x) ? copies.hi : 0;
    const auto n = static_cast<double>(std::max<int64_t>(count, 1));
    log_count = Mag(std::log(n)) * kLibraryMargin;
    // Subtracting m errs by u |x - m|, as does scaling by log2(e).
    slope = plan.any_kernel() ? kFastExpSlope + 3 * kHalfUlp : kHalfUlp;
    // sum w (m - x) is the entropy of w less log S, so at most log n. Each term may also underflow.
    error = kExpError + slope * log_count + row_sum_error(count, accumulation, plan) +
            max(underflow_error(accumulation.acc), kLeastNormal) * (2 * n);
    if (n > format_of(accumulation.acc.type).highest) error = kUnbounded;
    if (!plan.any_kernel()) return;
    // An online softmax rescales a term once for each larger one, at the cost of an exp and a product. The weights
    // fall as that count rises, so its weighted mean is at most (n - 1) / 2, and n times the weight of the rest.
    const Mag rest = min(0.5, sum_ends(1, -heaviest.value).up);
    error += rest * (n - 1) * (kExpError + max(unit_roundoff(accumulation.acc), kHalfUlp));
    error += Mag(std::min(magnitude(top), kLargestStableShift)) * (2 * kHalfUlp);
  }

  // The absolute error of log S.
  Mag log_error() const { return error + kFastLogNearOne + (log_count + error) * kFastLogError; }

  Enclosure top;
  Mag log_count;
  Mag slope;  // The error of e^(x - m) for each unit of m - x.
  Mag error;  // Of S.
};

}  // namespace

// Each term is rounded once, and once more by each addition above it. The built-in kernels add along a warp's
// lanes, and then in a tree.
Mag row_sum_error(int64_t count, const op::Accumulation& accumulation, const Plan& plan) {
  if (count == 0) return 0;
  int64_t depth = depth_of(accumulation.order, count);
  if (!plan.any_kernel() && accumulation.order == op::Order::Any) depth = std::min(depth, (count + 31) / 32 + 10);
  return compounded(unit_roundoff(accumulation.acc)) * static_cast<double>(depth + 1);
}

// The numerator errs by an exp and slope (m - x), the denominator by S's error, and the division by its own. Since
// y (m - x) <= (m - x) e^(x - m) <= 1 / e, the part that grows with the gap is small in absolute terms.
std::vector<Outcome> softmax(const Row& row, Extent copies, const Row& exact, const op::Accumulation& accumulation,
                             const Plan& plan) {
  if (may_be(exact[0], kNotANumber)) return {row.size(), unrestricted()};
  Mag heaviest = 0;
  for (const Enclosure& y : exact) heaviest = max(heaviest, y.lo);
  const ExponentialSum sum(row, copies, accumulation, plan, heaviest);
  Mag steady = kExpError + sum.error + kFastDivisionError + kHalfUlp;
  if (plan.any_kernel()) {
    // The numerator may be rescaled once, or be e^(x - m - log S).
    steady += kExpError + kHalfUlp + kFastLogNearOne + sum.log_count * (kFastLogError + sum.slope) +
              Mag(std::min(magnitude(sum.top), kLargestStableShift)) * (2 * kHalfUlp);
  }
  const Mag base = expm1(steady);
  const Mag slope = (1 + base) * (expm1(sum.slope * kWidestGap) / kWidestGap);
  // S is at least the numerator, give or take the accumulator's rounding of it.
  const Mag ceiling = (plan.any_kernel() ? 1 + 2 * kFastDivisionError : 1) +
                      (accumulation.acc == Rounding{} ? 0 : compounded(unit_roundoff(accumulation.acc)));
  const auto one = [&](const Enclosure& x, const Enclosure& y) -> Outcome {
    if (!has_reals(x)) return {y, {}};
    const Mag gap = std::min(sum_ends(sum.top.hi, -x.lo).up, kWidestGap);
    const Mag floor = y.lo < 0x1p-120 ? 2 * kLeastNormal : 0;
    const Drift drift = {floor + base * y.hi + slope * min(gap * y.hi, 0.368), floor, base + slope * gap};
    return {restricted(widened(y, drift), 0, ceiling.value), drift};
  };
  return reference::each(one, row, exact);
}

// (x - m) - log S rounds twice, each time by at most u |y|. x - (m + log S) adds u |m + log S|.
std::vector<Outcome> log_softmax(const Row& row, Extent copies, const Row& exact, const op::Accumulation& accumulation,
                                 const Plan& plan) {
  const ExponentialSum sum(row, copies, accumulation, plan);
  const Mag floor =
      (sum.log_error() + (plan.any_kernel() ? (magnitude(sum.top) + sum.log_count) * kHalfUlp : 0)) * (1 + kUlp);
  const auto one = [&](const Enclosure& y) {
    if (may_be(y, kNotANumber) || !floor.bounded()) return unrestricted();
    Outcome outcome = approximately(y, Drift::of(floor, kUlp * (1 + kUlp)), plan);
    if (!plan.any_kernel()) outcome.allowed = restricted(outcome.allowed, -kInfinity, 0);
    return outcome;
  };
  return reference::each(one, exact);
}

// m + log S
Outcome log_sum_exp(const Row& row, Extent copies, const Enclosure& exact, const op::Accumulation& accumulation,
                    const Plan& plan) {
  const Mag floor = ExponentialSum(row, copies, accumulation, plan).log_error() * (1 + kHalfUlp);
  if (may_be(exact, kNotANumber | kPlusInfinity) || !floor.bounded()) return unrestricted();
  const Enclosure sum = widened(exact, Drift::of(floor));
  const Outcome rounded_sum = in_f32_or_better(sum, plan);
  return {rounded_sum.allowed, then(Drift::of(floor), rounded_sum.drift)};
}

}  // namespace tpcheck::rules
