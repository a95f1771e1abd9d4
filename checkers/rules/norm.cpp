// A norm is y = d / s, where d is the row (less its mean, for LayerNorm) and s^2 = energy(d) + eps. u is kHalfUlp, or
// the accumulator's unit roundoff where that is larger.
#include "checkers/rules/norm.h"

#include "checkers/rules/accuracy.h"
#include "checkers/rules/rounding.h"
#include "checkers/rules/team_sum.h"
#include "reference/normalize.h"

namespace tpcheck::rules {
namespace {

using Kind = op::Normalize::Kind;
using Row = std::vector<Enclosure>;

// A quotient is found in doubles first. The logarithm of one rounding's ratio is a little more than u.
constexpr double kTwiceRounded = 1 + 0x1p-20;
constexpr double kRounding = kHalfUlp * kTwiceRounded;

constexpr int kMostCuts = 48;
constexpr double kNarrowBand = 1.1;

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

// What is known of a row, or of all the rows within a range.
struct RowFacts {
  RowFacts(const op::Normalize& operation, const Row& row, Extent copies, int bits, const Plan& plan)
      : operation(operation),
        plan(plan),
        bits(bits),
        length{std::ssize(row) * copies.lo, std::ssize(row) * copies.hi},
        summation(row_summation(operation.accumulation, length, plan)),
        built_in(TeamSum::of(operation.accumulation, length, plan)),
        deviations(reference::deviations<double>(operation.kind, row, copies)),
        energy(reference::energy<double>(operation.kind, deviations, copies)) {
    for (const Enclosure& x : row) {
      terms.add(x, copies.hi);
      least = std::min(least, mignitude(x));
    }
    if (centres() && plan.any_kernel()) scatter = scatter_of(row, copies);
  }

  bool centres() const { return operation.kind == Kind::LayerNorm; }

  const op::Normalize& operation;
  const Plan& plan;
  int bits;
  Extent length;
  Summation summation;
  std::optional<TeamSum> built_in;
  Row deviations;
  Enclosure energy;
  Terms terms;
  double least = kInfinity;  // Of the elements' magnitudes.
  Mag scatter;
};

// The rows whose energy lies between two values. Unless it is `whole`, the constant rows of a LayerNorm are in no band
// but the one that ends at zero.
struct Band {
  double lo = 0;
  double hi = 0;
  bool whole = false;
};

// The errors that all elements share, in the rows of one band.
class RowErrors {
 public:
  RowErrors(const RowFacts& facts, const Band& band)
      : facts_(facts),
        operation_(facts.operation),
        plan_(facts.plan),
        summation_(facts.summation),
        terms_(facts.terms),
        length_(static_cast<double>(summation_.length)),
        band_(band),
        largest_(largest_element()) {
    if (centres() && terms_.count > 0) shift_ = mean_error();
    if (welford()) running_shift_ = min(shift_, stalling_error());
    if (centres() && sums_exactly()) shift_ = min(shift_, max(running_shift_, mean_error_besides_additions()));
    const double deviation = excess(lower_root(band.lo), wobble());
    radicand_ = sum_ends(product_ends(deviation, deviation).down, operation_.eps.lo).down;
    rounding_ = rounding_error();
  }

  bool centres() const { return facts_.centres(); }

  // For results of at most this magnitude. Two passes find s^2 + e^2 for the mean's error e = t s, which shrinks y by
  // less than t^2 / (2 + t^2) of it. The built-in kernels subtract that very mean, so it adds t / sqrt(1 + t^2).
  Drift drift(Mag size) const {
    const double scale = lower_root(radicand_);
    const Mag t = (shift_ + 2 * kLeastNormal) / scale;
    if (!t.bounded()) return Drift::of(kUnbounded);
    const double squared = product_ends(t.value, t.value).down;
    const Mag shrinking = min(1, t * t / sum_ends(2, squared).down);
    const Mag offset = plan_.any_kernel() ? t : min(1, t / lower_root(sum_ends(1, squared).down));
    const Mag of_mean = max(min(wobble() / scale, variance_error() / radicand_ * 0.5), shrinking);
    Drift drift;
    Mag before;  // The last rounding.
    for (const Drift& next : {Drift::of(offset, of_mean), centring(), Drift::of(0, rounding_)}) {
      drift = then(drift, next);
      before += next.at(size + before);
    }
    drift = then(drift, Drift::of(kLeastNormal, kHalfUlp));
    drift.absolute = before + rules::rounding_error(min(size + before, largest_quotient()), {}) + kLeastNormal;
    return drift;
  }

  // No square is more than the sum of all, and the largest deviation D is at least s times a result.
  Mag largest_ideal(Mag deviation) const {
    const Mag share = centres() ? length_ - 1 : divisor();
    const Mag by_energy = sqrt(share * band_.hi / sum_ends(band_.hi, operation_.eps.lo).down);
    return min(by_energy, deviation / lower_root(sum_ends(band_.lo, operation_.eps.lo).down));
  }

  // Each computed deviation over the computed scale. Where the mean's error is near s, the drift is as large as y in
  // both directions; this keeps y away from zero, and so tells a variance that is far too large.
  Row quotients() const {
    const Mag radicand = band_.hi + max(variance_error(), shift_ * shift_) + operation_.eps.hi;
    const Enclosure scale = between(lower_root(radicand_), sqrt(radicand).value);
    const Drift of_mean = Drift::of(shift_ + 2 * kLeastNormal);
    const Drift of_rounding = Drift::of(kLeastNormal, all_rounding());
    const auto one = [&](const Enclosure& d) { return widened(widened(d, of_mean) / scale, of_rounding); };
    return reference::each(one, facts_.deviations);
  }

  // Two passes normalise the computed deviations by their own energy. With Welford's method, a deviation is at most
  // sqrt(n) t + b for t = sigma - 1.07 e and b = 1.07 sqrt(n) e + shift, while s^2 >= t^2 + eps - 2.15 e^2, where e is
  // `factor_error`. The Cauchy-Schwarz inequality bounds their quotient.
  Mag largest_result() const {
    const Mag b = sqrt(Mag(length_)) * 1.07 * factor_error() + shift_;
    const Mag of_mean = welford() ? b * b / excess(operation_.eps.lo, factor_error() * factor_error() * 2.15) : 0;
    return sqrt(divisor() + of_mean) * (1 + all_rounding());
  }

  // Welford's differences may be twice the deviations.
  bool may_overflow() const {
    if (facts_.energy.specials != kNoSpecial) return true;
    const Mag spread = sqrt(divisor() * band_.hi) * (welford() ? 2 : 1) + shift_ * sqrt(Mag(length_));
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

  Mag deviation() const { return sqrt(Mag(band_.hi)); }
  Mag all_rounding() const { return then(then(centring(), Drift::of(0, rounding_)), Drift::of(0, kHalfUlp)).relative; }
  bool is_constant() const { return !band_.whole && band_.hi == 0; }
  bool divides_exactly() const {
    return facts_.length.fixed() && std::has_single_bit(static_cast<uint64_t>(summation_.length));
  }

  // The built-in kernels divide the rounded deviations by their own scale.
  Drift centring() const {
    return centres() && !plan_.any_kernel() ? of_relative_errors(kHalfUlp, kUnbounded, length_) : Drift{};
  }

  // Before its rounding. A computed sum of squares is at least each rounded square, and the rounded root of that is the
  // value itself, so nothing passes the root of a divisor that is a power of 4. A root in doubles adds u / 2.
  Mag largest_quotient() const {
    const bool is_exact = operation_.kind == Kind::L2Norm || (divides_exactly() && exponent_of(length_) % 2 == 0);
    return facts_.built_in && is_exact && radicand_ > 0x1p-100 ? sqrt(divisor()) * (1 + kRounding / 2) : kUnbounded;
  }

  // In a row that is not constant, whose largest magnitude lies in (X / 2, X] for a power of two X, the elements that
  // differ from that one do so by h = X 2^-bits or more. So the variance is at least h^2 (n - 1) / n^2.
  Mag largest_element() const {
    if (!centres() || band_.whole || is_constant() || length_ < 2) return terms_.largest;
    const Mag step = deviation() * length_ / lower_root(length_ - 1);
    return step < 0x1p900 ? min(terms_.largest, std::ldexp(1.0, exponent_of(step.value) + facts_.bits))
                          : terms_.largest;
  }

  // The error of the computed mean, where X is the row's largest magnitude.
  //
  // A sum in any order errs by u times its partial sums, so its mean by u min(P, (n + 1) X / 2), where P bounds them;
  // by the depth of its tree, also by depth u mean|x|. Welford's k-th mean errs by u |mean_k| and counts k / n at the
  // end, which gives the same first bound, and the second with X for mean|x|. Its divisions add 12 u X, and merging two
  // means 4 u X at each of log2 n levels. The final division, and applying the mean as x / s - mean / s, add 4 u X.
  Mag mean_error() const {
    const Mag largest = largest_;
    const int64_t count = welford() ? summation_.length : terms_.count;
    const Mag partials = min(max(terms_.positive, terms_.negative), largest * ((length_ + 1) / 2));
    // A running mean is no partial sum, so it may be held in f32 beside an f64 accumulator.
    Summation of_mean = summation_;
    if (welford() && of_mean.acc.type == Scalar::F64) of_mean.acc = {};
    const Mag by_partials = unit() * growth_of_sum(count, of_mean) * (partials + largest);
    const Mag by_depth = expm1(log_error_of_sum(count, of_mean)) * (welford() ? largest : terms_.magnitude / length_);
    return min(min(by_partials, by_depth), built_in_mean_error()) + mean_error_besides_additions();
  }

  Mag built_in_mean_error() const {
    if (!facts_.built_in) return kUnbounded;

    const Mag of_terms = facts_.bits > format_of(Scalar::F32).precision ? rules::rounding_error(largest_, {}) : 0;
    return of_terms + min(facts_.built_in->error_per_term(largest_),
                          facts_.built_in->error_per_term(largest_, facts_.bits, deviation()));
  }

  // The built-in kernels only divide.
  Mag mean_error_besides_additions() const {
    if (facts_.built_in) {
      const bool is_exact = divides_exactly() || (is_constant() && sums_exactly());
      const Mag mean = largest_ + built_in_mean_error();
      return (is_exact ? 0 : rules::rounding_error(mean, {}) * kTwiceRounded) + underflow() * 4;
    }
    const Mag relative = welford() ? unit() * (16 + 4 * std::ceil(std::log2(length_))) : 4 * kHalfUlp;
    return relative * largest_ + underflow() * (welford() ? length_ + 4 : 4);
  }

  // Welford's means have a better bound on a nearly constant row, from the sum L of its distances from any one value.
  // The K-th errs by u X (K + 1) / 2. Each later addition, to nearest, errs by no more than its increment, so the error
  // grows by |x - mean_(k-1)| / k at most, and by 2 L / K in all. The best K gives 2 sqrt(u X L) + u X.
  // From the mean, L is at most n times the deviation.
  Mag stalling_error() const {
    if (summation_.acc.mode != Rounding::Mode::Nearest) return kUnbounded;
    const Mag scatter = min(facts_.scatter, deviation() * length_);
    const Mag step = unit() * largest_;
    return (sqrt(step * scatter) * 2 + step) * 1.01 + mean_error_besides_additions();
  }

  // Whether no order of a first pass rounds. A user's may divide each term, which is exact only for a power of two.
  bool sums_exactly() const {
    if (plan_.any_kernel() && !divides_exactly()) return false;
    const Scalar acc = summation_.acc.type;
    // The multiples of one value have its bits and those of the count.
    if (is_constant() && acc == Scalar::F32 && std::ldexp(length_, facts_.bits) <= 0x1p24) return true;
    const Mag reach = max(terms_.positive, terms_.negative);
    return terms_.quantum >= -126 && holds(Scalar::F32, terms_.quantum, reach) && holds(acc, terms_.quantum, reach);
  }

  // Welford's terms (x - mean_(k-1)) (x - mean_k) each have the mean's error e in both factors, which moves the
  // variance by at most 2.13 sigma e + e^2, and so the deviation sigma by less than 3 e. The first term is zero.
  Mag wobble() const { return running_shift_ * 3; }

  // That e, where the variance is bounded directly. Each level of merges then counts too, with the errors of those
  // below it, in a root sum of squares that is less than twice their total.
  Mag factor_error() const { return welford() ? running_shift_ + mean_error_besides_additions() : 0; }

  // A change of s^2 by this much changes y by half its share of the lesser s^2.
  Mag variance_error() const { return (deviation() * 2.14 + factor_error() * 1.01) * factor_error(); }

  // The logarithmic error of s^2, apart from its sum: centring and squaring, 3u; the mean's division; rounding and
  // adding eps, 2u; and for Welford's update, a fast division and two products more.
  Mag error_of_squares() const {
    return 5 * kHalfUlp + kFastDivisionError + (welford() ? kFastDivisionError + kUlp : 0);
  }

  // Nothing is known of the bits of a computed deviation.
  PositiveTerms squares_in_band() const {
    if (centres()) return {};
    const bool has_quantum = terms_.quantum >= -63 && terms_.quantum <= 48;
    return {.least = product_ends(facts_.least, facts_.least).down,
            .largest = largest_ * largest_,
            .mean = operation_.kind == Kind::L2Norm ? Mag(band_.hi) / static_cast<double>(facts_.length.lo) : band_.hi,
            .capacity = has_quantum ? power_of_two(2 * terms_.quantum + format_of(Scalar::F32).precision) : 0};
  }

  // The logarithmic error of s^2 in the built-in kernels. They add the squares, divide, and add a
  // rounded eps, whose error is no more than that of the energy beside it.
  Mag built_in_radicand_error() const {
    Mag of_sum = log_error_of_sum(squares(), summation_);
    if (facts_.built_in && terms_.count > 0)
      of_sum = min(of_sum, compounded(facts_.built_in->relative_error(squares_in_band())));
    const bool divides = operation_.kind != Kind::L2Norm && !divides_exactly();
    const Mag of_energy = of_sum + (divides ? kRounding : 0);
    return max(of_energy, kRounding) + kRounding;
  }

  // The relative error of y from all roundings but the last: half that of s^2, then a root. A user's kernel also has a
  // division before that last product, and rounds each deviation. Each square may underflow, and so may their mean and
  // eps.
  Mag rounding_error() const {
    const Mag of_radicand =
        plan_.any_kernel() ? log_error_of_sum(squares(), summation_) + error_of_squares() : built_in_radicand_error();
    const Mag lost = underflow() * ((operation_.kind == Kind::L2Norm ? length_ : 1) + 2) * (1 + expm1(of_radicand));
    const Mag of_quotient = plan_.any_kernel() ? kFastRootError + kFastDivisionError + kHalfUlp : kRounding;
    return expm1((of_radicand + compounded(lost / radicand_)) * 0.5 + of_quotient);
  }

  const RowFacts& facts_;
  const op::Normalize& operation_;
  const Plan& plan_;
  const Summation& summation_;
  const Terms& terms_;
  double length_;
  Band band_;
  Mag largest_;          // Of the elements.
  Mag shift_;            // The error of the mean.
  Mag running_shift_;    // The same for Welford's means alone.
  double radicand_ = 0;  // A lower bound on s^2.
  Mag rounding_;
};

// A large result, a small scale and a large error of the sum belong to different rows. So the energy's range is cut
// into bands, the worst one first, and each is bounded alone.
Drift drift_by_bands(const RowFacts& facts, Mag size) {
  struct Part {
    Band band;
    Drift drift;
  };
  const Mag deviation = magnitude(hull_of<Enclosure>(facts.deviations));
  const auto part_of = [&](const Band& band) {
    const RowErrors errors(facts, band);
    return Part{band, errors.drift(min(size, errors.largest_ideal(deviation)))};
  };
  const double lowest = std::max(facts.energy.lo, 0.0);
  std::vector<Part> parts = {part_of({lowest, facts.energy.hi})};
  if (lowest == 0) parts.push_back(part_of({0, 0}));
  for (int cut = 0; cut < kMostCuts; ++cut) {
    Part& worst = *std::ranges::max_element(parts, {}, [](const Part& part) { return part.drift.absolute; });
    const Band band = worst.band;
    const double bottom = std::max(band.lo, facts.operation.eps.lo * 0x1p-16);
    if (!(bottom > 0 && band.hi > bottom * kNarrowBand)) break;
    const double middle = std::sqrt(bottom) * std::sqrt(band.hi);
    worst = part_of({band.lo, middle});
    parts.push_back(part_of({middle, band.hi}));
  }
  Drift all = parts[0].drift;
  for (const Part& part : parts) all = hull(all, part.drift);
  return all;
}

}  // namespace

std::vector<Outcome> norm(const op::Normalize& operation, const Row& row, Extent copies, int bits, const Row& exact,
                          const Plan& plan) {
  const RowFacts facts(operation, row, copies, bits, plan);
  const Enclosure results = hull_of<Enclosure>(exact);
  if (may_be(results, kNotANumber) || !has_reals(facts.energy)) return {row.size(), unrestricted()};
  const RowErrors errors(facts, {std::max(facts.energy.lo, 0.0), facts.energy.hi, true});
  Drift drift = errors.drift(magnitude(results));
  if (errors.may_overflow() || !drift.floor.bounded()) return {row.size(), unrestricted()};
  const bool depends_on_energy = facts.centres() || (facts.built_in && facts.least > 0);
  if (depends_on_energy && facts.energy.hi > facts.energy.lo * kNarrowBand && facts.energy.hi < kInfinity)
    drift = drift_by_bands(facts, magnitude(results));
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

}  // namespace tpcheck::rules
