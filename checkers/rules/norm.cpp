// A norm is y = d / s, where d is the row (less its mean, for LayerNorm) and s^2 = energy(d) + eps. u is kHalfUlp, or
// the accumulator's unit roundoff where that is larger.
#include "checkers/rules/norm.h"

#include "checkers/rules/accuracy.h"
#include "checkers/rules/rounding.h"
#include "checkers/rules/summation.h"
#include "reference/normalize.h"

namespace tpcheck::rules {
namespace {

using Kind = op::Normalize::Kind;
using Row = std::vector<Enclosure>;

Enclosure energy_of(Kind kind, const Row& row, Extent copies) {
  return reference::energy<double>(kind, reference::deviations<double>(kind, row, copies), copies);
}

double lower_root(double x) { return root_ends(std::max(x, 0.0)).down; }

// The sum of the row's distances from its median.
Mag scatter_of(Row row, Extent copies) {
  const auto middle = row.begin() + std::ssize(row) / 2;
  std::nth_element(row.begin(), middle, row.end(), [](const Enclosure& a, const Enclosure& b) { return a.hi < b.hi; });
  if (!std::isfinite(middle->hi)) return kUnbounded;
  const Enclosure median = point(middle->hi);
  Mag total;
  for (const Enclosure& x : row) total += magnitude(x - median);
  return total * static_cast<double>(copies.hi);
}

// The errors that all elements of one row share.
class RowErrors {
 public:
  RowErrors(const op::Normalize& operation, const Row& row, Extent copies, const Plan& plan)
      : operation_(operation),
        plan_(plan),
        summation_(row_summation(operation.accumulation, std::ssize(row) * copies.hi, plan)),
        length_(static_cast<double>(summation_.length)),
        deviations_(reference::deviations<double>(operation.kind, row, copies)),
        energy_(reference::energy<double>(operation.kind, deviations_, copies)) {
    for (const Enclosure& x : row) terms_.add(x, copies.hi);
    if (centres() && terms_.count > 0) shift_ = mean_error();
    if (welford()) running_shift_ = min(shift_, stalling_error(scatter_of(row, copies)));
    if (centres() && sums_exactly(copies)) shift_ = min(shift_, max(running_shift_, mean_error_besides_additions()));
    const double deviation = excess(lower_root(energy_.lo), wobble());
    radicand_ = sum_ends(product_ends(deviation, deviation).down, operation.eps.lo).down;
  }

  bool centres() const { return operation_.kind == Kind::LayerNorm; }

  // Two passes find the variance plus the square of the mean's error, which changes y by half that share of s^2.
  Drift drift() const {
    const double scale = lower_root(radicand_);
    const Mag rounding = rounding_error();
    const Mag of_mean = max(wobble() / scale, min(1, shift_ * shift_ / radicand_ * 0.5));
    return Drift::of((shift_ + 2 * kLeastNormal) / scale * (1 + rounding) + kLeastNormal,
                     rounding + of_mean * (1 + rounding));
  }

  // Each computed deviation over the computed scale. Where the mean's error is near s, the drift is as large as y in
  // both directions; this keeps y away from zero, and so tells a variance that is far too large.
  Row quotients() const {
    const Mag of_welford = (sqrt(Mag(energy_.hi)) * 2.13 + factor_error()) * factor_error();
    const Mag radicand = energy_.hi + max(of_welford, shift_ * shift_) + operation_.eps.hi;
    const Enclosure scale = between(lower_root(radicand_), sqrt(radicand).value);
    const Drift of_mean = Drift::of(shift_ + 2 * kLeastNormal);
    const Drift of_rounding = Drift::of(kLeastNormal, rounding_error());
    const auto one = [&](const Enclosure& d) { return widened(widened(d, of_mean) / scale, of_rounding); };
    return reference::each(one, deviations_);
  }

  // Two passes normalise the computed deviations by their own energy. With Welford's method, a deviation is at most
  // sqrt(n) t + b for t = sigma - 1.07 e and b = 1.07 sqrt(n) e + shift, while s^2 >= t^2 + eps - 2.15 e^2, where e is
  // `factor_error`. The Cauchy-Schwarz inequality bounds their quotient.
  Mag largest_result() const {
    const Mag b = sqrt(Mag(length_)) * 1.07 * factor_error() + shift_;
    const Mag of_mean = welford() ? b * b / excess(operation_.eps.lo, factor_error() * factor_error() * 2.15) : 0;
    return sqrt(divisor() + of_mean) * (1 + rounding_error());
  }

  // Welford's differences may be twice the deviations.
  bool may_overflow() const {
    if (energy_.specials != kNoSpecial) return true;
    const Mag spread = sqrt(divisor() * energy_.hi) * (welford() ? 2 : 1) + shift_ * sqrt(Mag(length_));
    const Mag total = max(spread * spread + operation_.eps.hi, centres() ? terms_.magnitude : 0);
    const Mag largest = total * growth_of_sum(squares(), summation_) * (1 + expm1(error_of_squares()));
    const bool stops = summation_.acc.saturate || summation_.acc.mode == Rounding::Mode::TowardZero;
    return (plan_.overflows || stops) &&
           largest > std::min(format_of(summation_.acc.type).highest, format_of(Scalar::F32).highest);
  }

 private:
  bool welford() const { return centres() && plan_.any_kernel(); }
  // What divides the sum of squares, and how many of those are not zero.
  Mag divisor() const { return operation_.kind == Kind::L2Norm ? 1 : length_; }
  int64_t squares() const { return centres() ? summation_.length : terms_.count; }
  Mag unit() const { return max(unit_roundoff(summation_.acc), kHalfUlp); }
  Mag underflow() const { return max(underflow_error(summation_.acc), kLeastNormal); }

  // The error of the computed mean, where X is the row's largest magnitude.
  //
  // A sum in any order errs by u times its partial sums, so its mean by u min(P, (n + 1) X / 2), where P bounds them;
  // by the depth of its tree, also by depth u mean|x|. Welford's k-th mean errs by u |mean_k| and counts k / n at the
  // end, which gives the same first bound, and the second with X for mean|x|. Its divisions add 12 u X, and merging two
  // means 4 u X at each of log2 n levels. The final division, and applying the mean as x / s - mean / s, add 4 u X.
  Mag mean_error() const {
    const Mag largest = terms_.largest;
    const int64_t count = welford() ? summation_.length : terms_.count;
    const Mag partials = min(max(terms_.positive, terms_.negative), largest * ((length_ + 1) / 2));
    // A running mean is no partial sum, so it may be held in f32 beside an f64 accumulator.
    Summation of_mean = summation_;
    if (welford() && of_mean.acc.type == Scalar::F64) of_mean.acc = {};
    const Mag by_partials = unit() * growth_of_sum(count, of_mean) * (partials + largest);
    const Mag by_depth = expm1(log_error_of_sum(count, of_mean)) * (welford() ? largest : terms_.magnitude / length_);
    return min(by_partials, by_depth) + mean_error_besides_additions();
  }

  Mag mean_error_besides_additions() const {
    const Mag relative = welford() ? unit() * (16 + 4 * std::ceil(std::log2(length_))) : 4 * kHalfUlp;
    return relative * terms_.largest + underflow() * (welford() ? length_ + 4 : 4);
  }

  // Welford's means have a better bound on a nearly constant row, from the sum L of its distances from any one value.
  // The K-th errs by u X (K + 1) / 2. Each later addition, to nearest, errs by no more than its increment, so the error
  // grows by |x - mean_(k-1)| / k at most, and by 2 L / K in all. The best K gives 2 sqrt(u X L) + u X.
  Mag stalling_error(Mag scatter) const {
    if (summation_.acc.mode != Rounding::Mode::Nearest) return kUnbounded;
    const Mag step = unit() * terms_.largest;
    return (sqrt(step * scatter) * 2 + step) * 1.01 + mean_error_besides_additions();
  }

  // Whether no order of a first pass rounds. A user's may divide each term, which is exact only for a power of two.
  bool sums_exactly(Extent copies) const {
    const Mag reach = max(terms_.positive, terms_.negative);
    const bool shifts = copies.fixed() && std::has_single_bit(static_cast<uint64_t>(summation_.length));
    return (shifts || !plan_.any_kernel()) && terms_.quantum >= -126 && holds(Scalar::F32, terms_.quantum, reach) &&
           holds(summation_.acc.type, terms_.quantum, reach);
  }

  // Welford's terms (x - mean_(k-1)) (x - mean_k) each have the mean's error e in both factors, which moves the
  // variance by at most 2.13 sigma e + e^2, and so the deviation sigma by less than 3 e. The first term is zero.
  Mag wobble() const { return running_shift_ * 3; }

  // That e, where the variance is bounded directly. Each level of merges then counts too, with the errors of those
  // below it, in a root sum of squares that is less than twice their total.
  Mag factor_error() const { return welford() ? running_shift_ + mean_error_besides_additions() : 0; }

  // The logarithmic error of s^2, apart from its sum: centring and squaring, 3u; the mean's division; rounding and
  // adding eps, 2u; and for Welford's update, a fast division and two products more.
  Mag error_of_squares() const {
    return 5 * kHalfUlp + kFastDivisionError + (welford() ? kFastDivisionError + kUlp : 0);
  }

  // The relative error of y from rounding: half that of s^2, then a root, a division and a product. Each square may
  // underflow, and so may their mean and eps.
  Mag rounding_error() const {
    const Mag of_radicand = log_error_of_sum(squares(), summation_) + error_of_squares();
    const Mag lost = underflow() * ((operation_.kind == Kind::L2Norm ? length_ : 1) + 2) * (1 + expm1(of_radicand));
    return expm1((of_radicand + compounded(lost / radicand_)) * 0.5 + kFastRootError + kFastDivisionError + kUlp);
  }

  const op::Normalize& operation_;
  const Plan& plan_;
  Summation summation_;
  double length_;
  Row deviations_;
  Enclosure energy_;
  Terms terms_;
  Mag shift_;            // The error of the mean.
  Mag running_shift_;    // The same for Welford's means alone.
  double radicand_ = 0;  // A lower bound on s^2.
};

}  // namespace

std::vector<Outcome> norm(const op::Normalize& operation, const Row& row, Extent copies, const Row& exact,
                          const Plan& plan) {
  const RowErrors errors(operation, row, copies, plan);
  const Drift drift = errors.drift();
  const bool undefined = may_be(hull_of<Enclosure>(exact), kNotANumber);
  if (undefined || errors.may_overflow() || !drift.floor.bounded()) return {row.size(), unrestricted()};
  const double limit = errors.largest_result().value;
  const auto near = [&](const Enclosure& y) {
    return limited({widened(y, drift), drift.within(magnitude(y))}, -limit, limit);
  };
  if (!errors.centres()) return reference::each([&](const Enclosure& y) { return with_sign_of(y, near(y)); }, exact);
  const auto centred = [&](const Enclosure& y, const Enclosure& quotient) {
    return limited(near(y), quotient.lo, quotient.hi);
  };
  return reference::each(centred, exact, errors.quotients());
}

// y' - y = (d' - d) / s' + y (s - s') / s', and |s' - s| is at most the energy's root of d' - d. Centring at most
// doubles one element's error, and does not enlarge the row's. Without it, relative errors stay relative.
std::vector<Drift> norm_drifts(const op::Normalize& operation, const Row& computed, Extent copies,
                               const std::vector<Drift>& drifts, const Row& ideal) {
  const Drift worst = hull_of<Drift>(drifts);
  const double energy = std::max(energy_of(operation.kind, computed, copies).lo, 0.0);
  const double scale = lower_root(sum_ends(energy, operation.eps.lo).down);
  const auto length = static_cast<double>(std::ssize(computed) * copies.hi);
  const Mag spread = operation.kind == Kind::L2Norm ? sqrt(Mag(length)) : 1;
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

}  // namespace tpcheck::rules
