// How a norm carries its operand's errors. It is y = d / s, where d is the row (less its mean, for LayerNorm) and
// s^2 = |d|^2 / N + eps, with N = 1 for an L2 norm and the length otherwise. p = y^2 / N is an element's share of s^2.
#include "checkers/rules/norm.h"
#include "reference/normalize.h"

namespace tpcheck::rules {
namespace {

using Kind = op::Normalize::Kind;

// Bounds on the scale over all rows between the ideal and the computed one.
struct Scales {
  Scales(double energy, double eps) : least(root_ends(sum_ends(energy, eps).down).down) {
    // v / (v + eps)^1.5 falls from v = 2 eps on.
    steepest = energy > 2 * eps ? Mag(energy) / least / least / least : Mag(0.385) / root_ends(eps).down;
  }

  double least;
  Mag steepest;  // Of f / s, where f is the share of s^2 that is not eps.
};

// Moving the row by e moves y_i at the rate (e_i (1 - p) - y_i sum_(j != i) y_j e_j / N) / s, which is at most
// (|e_i| (1 - p) + |e| sqrt(p (f - p))) / s. The root is at most f / 2, and for f = 1 the peak over p is
// (|e_i| + sqrt(e_i^2 + |e|^2)) / 2s. The rate is also at most |e| / s, as the Jacobian shrinks every vector that much.
//
// And y' - y = e_i / s' + y (s - s') / s', where |s' - s| is at most the `rms` of e, which is |e| / sqrt(N).
Drift of_absolute(Mag own, Mag all, Mag rms, const Scales& scales) {
  const Mag peak = min((own + sqrt(own * own + all * all)) * 0.5, all) / scales.least;
  return {min(peak, own / scales.least + all * scales.steepest * 0.5), min(own, all) / scales.least,
          rms / scales.least};
}

}  // namespace

// Each element changes by a factor within e^k of the i-th's. Then log |y_i| moves at a rate of at most k (1 - p),
// and |y| (1 - p) rises up to p = 1 / 3, where it is below 0.385 sqrt(N).
Drift of_relative_errors(Mag relative, Mag size, double divisor) {
  const Mag k = compounded(relative) * 2;
  const Mag growth = expm1(k);
  const Mag reach = size * (1 + growth);
  const Mag peak = sqrt(Mag(divisor)) * 0.385;
  if (reach * reach * 3 > divisor) return {k * peak, 0, growth};
  const double share = quotient_ends(product_ends(reach.value, reach.value).down, divisor).down;
  return {k * min(peak, reach * sum_ends(1, -share).up), 0, growth};
}

// Centring at most doubles one element's error, and does not enlarge the row's. Without it, relative errors stay
// relative: a computed element is within its floor of a value that is within a factor of the ideal, and in the span.
std::vector<Drift> norm_drifts(const op::Normalize& operation, const DriftingRow& row,
                               const std::vector<Enclosure>& ideal) {
  const Kind kind = operation.kind;
  const Enclosure energy =
      reference::energy<double>(kind, reference::deviations<double>(kind, row.span, row.copies), row.copies);
  const Scales scales(std::max(energy.lo, 0.0), operation.eps.lo);
  const auto cells = static_cast<double>(row.span.size());
  const double divisor = kind == Kind::L2Norm ? 1 : cells * static_cast<double>(row.copies.hi);

  const Drift worst = hull_of<Drift>(row.drifts);
  const auto by_part = [&](Mag Drift::*part, Mag known_norm) {
    Mag squares;
    for (const Drift& drift : row.drifts) squares += drift.*part * drift.*part;
    const Mag norm = min(sqrt(squares * static_cast<double>(row.copies.hi)), known_norm);
    const double least_divisor = kind == Kind::L2Norm ? 1 : cells * static_cast<double>(row.copies.lo);
    const Mag rms = min(kind == Kind::L2Norm ? norm : sqrt(squares / cells), norm / root_ends(least_divisor).down);
    return of_absolute(worst.*part * (kind == Kind::LayerNorm ? 2 : 1), norm, rms, scales);
  };
  const Drift by_absolute = by_part(&Drift::absolute, row.error_norm);
  if (kind == Kind::LayerNorm || !(worst.relative < 1)) return {ideal.size(), by_absolute};
  const Drift by_floor = by_part(&Drift::floor, kUnbounded);
  const auto one = [&](const Enclosure& y) {
    const Drift by_relative = then(of_relative_errors(worst.relative, magnitude(y), divisor), by_floor);
    const auto at_top = [&](const Drift& drift) { return drift.floor + drift.relative * magnitude(y); };
    const Drift& form = at_top(by_relative) < at_top(by_absolute) ? by_relative : by_absolute;
    return Drift{min(by_relative.absolute, by_absolute.absolute), form.floor, form.relative};
  };
  return reference::each(one, ideal);
}

}  // namespace tpcheck::rules
