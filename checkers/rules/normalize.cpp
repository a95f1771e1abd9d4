// A norm is y = d / s, where d is the row (less its mean, for LayerNorm) and s^2 = energy(d) + eps.
#include "reference/normalize.h"

#include "checkers/rules/accuracy.h"
#include "checkers/rules/rounding.h"
#include "checkers/rules/softmax.h"
#include "checkers/rules/summation.h"

namespace tpcheck::rules {
namespace {

using Kind = op::Normalize::Kind;
using Row = std::vector<Enclosure>;

Terms terms_of(const Row& row, Extent copies) {
  Terms terms;
  for (const Enclosure& x : row) terms.add(x, copies.hi);
  return terms;
}

// The error of a row's computed mean, where X is its largest magnitude.
//
// A sum in any order errs by u times its partial sums, so its mean by u min(P, (n + 1) X / 2), where P bounds them;
// by the depth of its tree, also by depth u mean|x|. Welford's k-th mean errs by u |mean_k| and counts k / n at the
// end, which gives the same first bound; its divisions add 12 u X, and merging two means 4 u X at each of log2 n
// levels. The final division, and applying the mean as x / s - mean / s, add 4 u X.
Mag mean_error(const Row& row, Extent copies, const op::Accumulation& accumulation, const Plan& plan) {
  const Terms terms = terms_of(row, copies);
  const auto n = static_cast<double>(std::ssize(row) * copies.hi);
  const Mag u = max(unit_roundoff(accumulation.acc), kHalfUlp);
  const Mag by_depth = expm1(row_sum_error(terms.count, accumulation, plan));
  const Mag by_partials =
      u * (1 + by_depth) * (min(max(terms.positive, terms.negative), terms.largest * ((n + 1) / 2)) + terms.largest);
  const Mag underflow = max(underflow_error(accumulation.acc), kLeastNormal) * 4;
  if (terms.largest == 0) return 0;
  if (!plan.any_kernel())
    return min(by_partials, by_depth * (terms.magnitude / n)) + terms.largest * (4 * kHalfUlp) + underflow;
  return by_partials + u * terms.largest * (16 + 4 * std::ceil(std::log2(n))) + underflow;
}

std::vector<Outcome> norm(const op::Normalize& operation, const Row& row, Extent copies, const Row& exact,
                          const Plan& plan) {
  const Rounding& acc = operation.accumulation.acc;
  const bool centres = operation.kind == Kind::LayerNorm;
  const bool welford = centres && plan.any_kernel();
  const int64_t length = std::ssize(row) * copies.hi;
  const auto n = static_cast<double>(length);
  const Row deviations = reference::deviations<double>(operation.kind, row, copies);
  const Enclosure energy = reference::energy<double>(operation.kind, deviations, copies);
  const Mag shift = centres ? mean_error(row, copies, operation.accumulation, plan) : 0;

  // The logarithmic error of s^2: the sum; centring and squaring, 3u; the mean's division; rounding and adding eps,
  // 2u; and for Welford's update, a fast division and two products more.
  const Mag of_sum = row_sum_error(centres ? length : terms_of(row, copies).count, operation.accumulation, plan);
  const Mag of_radicand = of_sum + 5 * kHalfUlp + kFastDivisionError + (welford ? kFastDivisionError + kUlp : 0);
  const Mag growth = 1 + expm1(of_radicand);

  // Two passes find the variance plus the square of the mean's error. Welford's terms (x - mean_(k-1)) (x - mean_k)
  // each have that error in both factors, which moves the variance by at most 2.13 sigma shift + shift^2, and so the
  // deviation sigma by less than 3 shift.
  const Mag wobble = welford ? shift * 3 : 0;
  const double deviation = excess(root_ends(std::max(energy.lo, 0.0)).down, wobble);
  const double radicand = sum_ends(product_ends(deviation, deviation).down, operation.eps.lo).down;
  const double scale = root_ends(radicand).down;

  // Each square may underflow, and so may their mean and eps.
  const Mag underflow = max(underflow_error(acc), kLeastNormal) * ((operation.kind == Kind::L2Norm ? n : 1) + 2);
  const Mag of_scale = (of_radicand + compounded(underflow * growth / radicand)) * 0.5;
  const Mag rounding = expm1(of_scale + kFastRootError + kFastDivisionError + kUlp);
  const Mag of_mean = welford ? wobble / scale : min(1, shift * shift / radicand * 0.5);
  const Drift drift = Drift::of((shift + 2 * kLeastNormal) / scale * (1 + rounding) + kLeastNormal,
                                rounding + of_mean * (1 + rounding));

  // Welford's differences may be twice the deviations.
  const Mag spread =
      sqrt(Mag(energy.hi) * (operation.kind == Kind::L2Norm ? 1 : n)) * (welford ? 2 : 1) + shift * sqrt(Mag(n));
  const Mag largest_sum =
      max(spread * spread + operation.eps.hi, centres ? terms_of(row, copies).magnitude : 0) * growth;
  const bool overflows =
      plan.overflows && largest_sum > std::min(format_of(acc.type).highest, format_of(Scalar::F32).highest);
  const bool undefined =
      std::any_of(exact.begin(), exact.end(), [](const Enclosure& y) { return may_be(y, kNotANumber); });
  if (overflows || undefined || energy.specials != kNoSpecial || !drift.floor.bounded())
    return {row.size(), unrestricted()};

  // Unless Welford's method finds the variance, the computed deviations are normalised by their own energy.
  const Mag limit = welford ? kUnbounded : sqrt(Mag(operation.kind == Kind::L2Norm ? 1 : n)) * (1 + rounding);
  const auto one = [&](const Enclosure& y) -> Outcome {
    if (!centres && magnitude(y) == 0) return {y, {}};
    const bool keeps_sign = !centres;
    return {restricted(widened(y, drift), keeps_sign && y.lo >= 0 ? 0 : -limit.value,
                       keeps_sign && y.hi <= 0 ? 0 : limit.value),
            drift.within(magnitude(y))};
  };
  return reference::each(one, exact);
}

// y' - y = (d' - d) / s' + y (s - s') / s', and |s' - s| is at most the energy's root of d' - d. Centring at most
// doubles one element's error, and does not enlarge the row's. Without it, relative errors stay relative.
std::vector<Drift> norm_drifts(const op::Normalize& operation, const Row& computed, Extent copies,
                               const std::vector<Drift>& drifts, const Row& ideal) {
  const Drift worst = hull_of<Drift>(drifts);
  const Row deviations = reference::deviations<double>(operation.kind, computed, copies);
  const double energy = reference::energy<double>(operation.kind, deviations, copies).lo;
  const double scale = root_ends(sum_ends(std::max(energy, 0.0), operation.eps.lo).down).down;
  const Mag spread =
      operation.kind == Kind::L2Norm ? sqrt(Mag(static_cast<double>(std::ssize(computed) * copies.hi))) : 1;
  const bool centres = operation.kind == Kind::LayerNorm;
  const Drift by_absolute = Drift::of(worst.absolute * (centres ? 2 : 1) / scale, worst.absolute * spread / scale);
  // |s' - s| <= floor spread + r s, so s / s' <= (1 + floor spread / s') / (1 - r).
  const Mag of_floor = worst.floor * spread / scale;
  const Drift by_relative = Drift::of(worst.floor / scale, of_floor + compounded(worst.relative) * (1 + of_floor) * 2);
  const auto one = [&](const Enclosure& y) {
    return !centres && by_relative.at(magnitude(y)) < by_absolute.at(magnitude(y)) ? by_relative : by_absolute;
  };
  return reference::each(one, ideal);
}

}  // namespace

Grid<Outcome> permitted(const op::Normalize& operation, const Step& step) {
  const Grid<Enclosure>& x = step.operands[0].computed;
  const int axis = x.rank() - 1;
  const auto of_row = [&](const Row& row, const Row& exact) {
    switch (operation.kind) {
      case Kind::Softmax: return softmax(row, x.copies(axis), exact, operation.accumulation, step.plan);
      case Kind::LogSoftmax: return log_softmax(row, x.copies(axis), exact, operation.accumulation, step.plan);
      case Kind::RmsNorm:
      case Kind::LayerNorm:
      case Kind::L2Norm: break;
    }
    return norm(operation, row, x.copies(axis), exact, step.plan);
  };
  return map_rows(step.extents, axis, x.shape()[axis], of_row, x, step.exact);
}

// Moving each x by at most e moves log y by at most 2e, and y, a sigmoid of that, by at most e / 2.
Grid<Drift> carried(const op::Normalize& operation, const Step& step) {
  const Bound& x = step.operands[0];
  const int axis = x.computed.rank() - 1;
  const Shape shape = broadcast(broadcast(x.computed.shape(), x.drift.shape()), step.ideal.shape());
  const Grid<Enclosure> computed = expanded(x.computed, shape);
  const auto of_row = [&](const Row& row, const std::vector<Drift>& drifts, const Row& ideal) -> std::vector<Drift> {
    const Mag error = hull_of<Drift>(drifts).absolute;
    if (error == 0 || !error.bounded()) return {row.size(), Drift::of(error)};
    switch (operation.kind) {
      case Kind::Softmax: return {row.size(), Drift{error * 0.5, 0, expm1(error * 2)}};
      case Kind::LogSoftmax: return {row.size(), Drift::of(error * 2)};
      case Kind::RmsNorm:
      case Kind::LayerNorm:
      case Kind::L2Norm: break;
    }
    return norm_drifts(operation, row, computed.copies(axis), drifts, ideal);
  };
  return map_rows(step.extents, axis, shape[axis], of_row, computed, expanded(x.drift, shape),
                  expanded(step.ideal, shape));
}

}  // namespace tpcheck::rules
