// The errors of a norm's own roundings. See norm_rows.h for d, s and u.
#include "checkers/rules/norm.h"

#include "checkers/rules/accuracy.h"
#include "checkers/rules/norm_rows.h"
#include "checkers/rules/plain_outcomes.h"
#include "reference/normalize.h"

namespace tpcheck::rules {
namespace {

using Kind = op::Normalize::Kind;
using Row = std::vector<Enclosure>;

constexpr double kRounding = kHalfUlp * kTwiceRounded;

constexpr int kMostNormCuts = 48;
constexpr double kNarrowBand = 1.1;

// The errors that all elements share, in the rows of one band.
class RowErrors {
 public:
  RowErrors(const NormRows& rows, const Band& band)
      : rows_(rows),
        operation_(rows.operation),
        plan_(rows.plan),
        summation_(rows.summation),
        terms_(rows.terms),
        length_(static_cast<double>(summation_.length)),
        band_(band),
        mean_(centring_errors(rows, band)) {
    const double deviation = excess(lower_root(band.lo), mean_.wobble);
    radicand_ = std::max(sum_ends(product_ends(deviation, deviation).down, operation_.eps.lo).down,
                         excess(sum_ends(band.lo, operation_.eps.lo).down, mean_.variance));
    rounding_ = rounding_error();
  }

  bool centres() const { return rows_.centres(); }

  // For results of at most this magnitude. Two passes find s^2 + e^2 for the mean's error e = t s, which shrinks y by
  // less than t^2 / (2 + t^2) of it. The built-in kernels subtract that very mean, so it adds t / sqrt(1 + t^2).
  // Welford's error in s^2 changes y by at most half its share of the lesser s^2.
  Drift drift(Mag size) const {
    const double scale = lower_root(radicand_);
    const Mag t = (mean_.shift + 2 * kLeastNormal) / scale;
    if (!t.bounded()) return Drift::of(kUnbounded);
    const double squared = product_ends(t.value, t.value).down;
    const Mag shrinking = min(1, t * t / sum_ends(2, squared).down);
    const Mag offset = plan_.any_kernel() ? t : min(1, t / lower_root(sum_ends(1, squared).down));
    const Mag of_mean = max(min(mean_.wobble / scale, mean_.variance / radicand_ * 0.5), shrinking);
    Drift drift;
    Mag before;  // The error before the last rounding.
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
  struct Quotients {
    Drift of_mean;
    Enclosure scale;
    Drift of_rounding;
  };
  Quotients quotients() const {
    const Mag radicand = band_.hi + max(mean_.variance, mean_.shift * mean_.shift) + operation_.eps.hi;
    return {Drift::of(mean_.shift + 2 * kLeastNormal), between(lower_root(radicand_), sqrt(radicand).value),
            Drift::of(kLeastNormal, all_rounding())};
  }

  // Two passes normalise the computed deviations by their own energy. With Welford's method, a deviation is at most
  // sqrt(n) t + b for t = sigma - 1.07 e and b = 1.07 sqrt(n) e + shift, while s^2 >= t^2 + eps - 2.15 e^2, where e is
  // the `factor` error. The Cauchy-Schwarz inequality bounds their quotient.
  Mag largest_result() const {
    const Mag b = sqrt(Mag(length_)) * 1.07 * mean_.factor + mean_.shift;
    const Mag of_mean = rows_.welford() ? b * b / excess(operation_.eps.lo, mean_.factor * mean_.factor * 2.15) : 0;
    return sqrt(divisor() + of_mean) * (1 + all_rounding());
  }

  // Welford's differences may be twice the deviations.
  bool may_overflow() const {
    if (rows_.energy.specials != kNoSpecial) return true;
    const Mag spread = sqrt(divisor() * band_.hi) * (rows_.welford() ? 2 : 1) + mean_.shift * sqrt(Mag(length_));
    const Mag total = max(spread * spread + operation_.eps.hi, centres() ? terms_.magnitude : 0);
    const Mag largest = total * growth_of_sum(squares(), summation_) * (1 + expm1(error_of_squares()));
    const Mag term = centres() ? min(spread, terms_.largest * 2 + mean_.shift) : terms_.largest;
    if (summation_.spills.overflow(largest, term * term * (1 + expm1(error_of_squares())), plan_.overflows))
      return true;
    const bool stops = summation_.acc.saturate || summation_.acc.mode == Rounding::Mode::TowardZero;
    return (plan_.overflows || stops) &&
           largest > std::min(format_of(summation_.acc.type).highest, format_of(Scalar::F32).highest);
  }

 private:
  // What divides the sum of squares, and how many of those are not zero.
  Mag divisor() const { return operation_.kind == Kind::L2Norm ? 1 : length_; }
  int64_t squares() const { return centres() ? summation_.length : terms_.count; }
  Mag all_rounding() const { return then(then(centring(), Drift::of(0, rounding_)), Drift::of(0, kHalfUlp)).relative; }

  // The built-in kernels divide the rounded deviations by their own scale.
  Drift centring() const {
    return centres() && !plan_.any_kernel() ? of_relative_errors(kHalfUlp, kUnbounded, length_) : Drift{};
  }

  // The largest result before its rounding. A computed sum of squares is at least each rounded square, and the rounded
  // root of that is the value itself, so nothing passes the root of a divisor that is a power of 4. A root in doubles
  // adds u / 2.
  Mag largest_quotient() const {
    const bool is_exact = operation_.kind == Kind::L2Norm || (rows_.divides_exactly() && exponent_of(length_) % 2 == 0);
    return rows_.built_in && is_exact && radicand_ > 0x1p-100 ? sqrt(divisor()) * (1 + kRounding / 2) : kUnbounded;
  }

  // The logarithmic error of s^2, apart from its sum: centring and squaring, 3u; the mean's division; rounding and
  // adding eps, 2u; and for Welford's update, a fast division and two products more.
  Mag error_of_squares() const {
    return 5 * kHalfUlp + kFastDivisionError + (rows_.welford() ? kFastDivisionError + kUlp : 0);
  }

  // Nothing is known of the bits of a computed deviation.
  PositiveTerms squares_in_band() const {
    if (centres()) return {};
    const bool has_quantum = terms_.quantum >= -63 && terms_.quantum <= 48;
    return {.least = product_ends(rows_.least, rows_.least).down,
            .largest = terms_.largest * terms_.largest,
            .mean = operation_.kind == Kind::L2Norm ? Mag(band_.hi) / static_cast<double>(rows_.length.lo) : band_.hi,
            .capacity = has_quantum ? power_of_two(2 * terms_.quantum + format_of(Scalar::F32).precision) : 0};
  }

  // The logarithmic error of s^2 in the built-in kernels. They add the squares, divide, and add a rounded eps, whose
  // error is no more than that of the energy beside it.
  Mag built_in_radicand_error() const {
    Mag of_sum = log_error_of_sum(squares(), summation_);
    if (rows_.built_in && terms_.count > 0)
      of_sum = min(of_sum, compounded(rows_.built_in->relative_error(squares_in_band())));
    const bool divides = operation_.kind != Kind::L2Norm && !rows_.divides_exactly();
    const Mag of_energy = of_sum + (divides ? kRounding : 0);
    return max(of_energy, kRounding) + kRounding;
  }

  // To nearest, adding a light part to a rounded sum errs by no more than that part, and so does rounding the result.
  // So the coarser roundings cost what they would for the heavy squares alone, and a few times the light ones' share.
  Mag error_of_users_sum() const {
    const Mag of_all = log_error_of_sum(squares(), summation_);
    const auto is_nearest = [](const SpillSeries& series) { return series.rounding.mode == Rounding::Mode::Nearest; };
    const double total =
        product_ends(band_.lo, operation_.kind == Kind::L2Norm ? 1 : static_cast<double>(rows_.length.lo)).down;
    if (summation_.spills.empty() || !std::ranges::all_of(summation_.spills, is_nearest) || !(total > 0) ||
        summation_.acc.is_stochastic())
      return of_all;
    const int64_t copies = rows_.copies.hi;
    const Mag threshold = summation_.spills.once_each().relative / 32;
    int64_t heavy = 0;
    Mag light;
    for (const Enclosure& deviation : rows_.deviations()) {
      const Mag size = mean_.shift + magnitude(deviation);
      const Mag share = size * size / total;
      heavy += share > threshold ? copies : 0;
      light += share > threshold ? 0 : share * static_cast<double>(copies);
    }
    Summation plain = summation_;
    plain.spills = {};
    const Mag of_light = compounded(light * growth_of_sum(squares(), summation_) * 4);
    return min(of_all, log_error_of_sum(squares(), plain) + log_error_of_sum(heavy, summation_) + of_light);
  }

  // The relative error of y from all roundings but the last: half that of s^2, then a root. A user's kernel also has a
  // division before that last product, and rounds each deviation. Each square may underflow, and so may their mean and
  // eps.
  Mag rounding_error() const {
    const Mag of_radicand = plan_.any_kernel() ? error_of_users_sum() + error_of_squares() : built_in_radicand_error();
    const Mag lost =
        rows_.underflow() * ((operation_.kind == Kind::L2Norm ? length_ : 1) + 2) * (1 + expm1(of_radicand));
    const Mag of_quotient = plan_.any_kernel() ? kFastRootError + kFastDivisionError + kHalfUlp : kRounding;
    return expm1((of_radicand + compounded(lost / radicand_)) * 0.5 + of_quotient);
  }

  const NormRows& rows_;
  const op::Normalize& operation_;
  const Plan& plan_;
  const Summation& summation_;
  const Terms& terms_;
  double length_;
  Band band_;
  CentringErrors mean_;
  double radicand_ = 0;  // A lower bound on s^2.
  Mag rounding_;         // See `rounding_error`.
};

// A large result, a small scale and a large error of the sum belong to different rows. So the energy's range is cut
// into bands, the worst one first, and each is bounded alone.
Drift drift_by_bands(const NormRows& rows, Mag size) {
  struct Part {
    Band band;
    Drift drift;
  };
  const Mag deviation = magnitude(hull_of<Enclosure>(rows.deviations()));
  const auto part_of = [&](const Band& band) {
    const RowErrors errors(rows, band);
    return Part{band, errors.drift(min(size, errors.largest_ideal(deviation)))};
  };
  const double lowest = std::max(rows.energy.lo, 0.0);
  std::vector<Part> parts = {part_of({lowest, rows.energy.hi})};
  if (lowest == 0) parts.push_back(part_of({0, 0}));
  for (int cut = 0; cut < kMostNormCuts; ++cut) {
    Part& worst = *std::ranges::max_element(parts, {}, [](const Part& part) { return part.drift.absolute; });
    const Band band = worst.band;
    const double bottom = std::max(band.lo, rows.operation.eps.lo * 0x1p-16);
    if (!(bottom > 0 && band.hi > bottom * kNarrowBand)) break;
    const double middle = std::sqrt(bottom) * std::sqrt(band.hi);
    worst = part_of({band.lo, middle});
    parts.push_back(part_of({middle, band.hi}));
  }
  Drift all = parts[0].drift;
  for (const Part& part : parts) all = hull(all, part.drift);
  return all;
}

// Of results whose exact values are within `results`. Nothing if they may be anything.
std::optional<Drift> drift_of(const NormRows& rows, const RowErrors& errors, const Enclosure& results) {
  const Drift drift = errors.drift(magnitude(results));
  if (errors.may_overflow() || !drift.floor.bounded()) return std::nullopt;
  const bool depends_on_energy = rows.centres() || (rows.built_in && rows.least > 0);
  if (depends_on_energy && rows.energy.hi > rows.energy.lo * kNarrowBand && rows.energy.hi < kInfinity)
    return drift_by_bands(rows, magnitude(results));
  return drift;
}

Band whole_band(const NormRows& rows) { return {std::max(rows.energy.lo, 0.0), rows.energy.hi, true}; }

}  // namespace

std::vector<Outcome> norm(const op::Normalize& operation, const Row& row, Extent copies, int bits, const Row& exact,
                          const Plan& plan) {
  const Row deviations = reference::deviations<double>(operation.kind, row, copies);
  const NormRows rows(operation, row, copies, bits, plan,
                      reference::energy<double>(operation.kind, deviations, copies));
  const Enclosure results = hull_of<Enclosure>(exact);
  if (may_be(results, kNotANumber) || !has_reals(rows.energy)) return {row.size(), unrestricted()};
  const RowErrors errors(rows, whole_band(rows));
  const std::optional<Drift> drift = drift_of(rows, errors, results);
  if (!drift) return {row.size(), unrestricted()};
  const double limit = errors.largest_result().value;
  const auto near = [&](const Enclosure& y) {
    return limited({widened(y, *drift), drift->within(magnitude(y))}, -limit, limit);
  };
  if (!errors.centres()) return reference::each([&](const Enclosure& y) { return with_sign_of(y, near(y)); }, exact);
  const RowErrors::Quotients by = errors.quotients();
  const auto centred = [&](const Enclosure& y, const Enclosure& d) {
    const Enclosure quotient = widened(widened(d, by.of_mean) / by.scale, by.of_rounding);
    return limited(near(y), quotient.lo, quotient.hi);
  };
  return reference::each(centred, exact, deviations);
}

bool plain_norm(const op::Normalize& operation, Enclosures row, int bits, Enclosures exact, const Plan& plan,
                Enclosure* results) {
  const std::optional<reference::Moments> moments = reference::plain_moments(operation.kind, row);
  if (!moments) return false;
  const Enclosure all = hull_of(exact);
  if (!is_regular(all)) return false;
  const NormRows rows(operation, row, {1, 1}, bits, plan, moments->energy, facts_of(row));
  const RowErrors errors(rows, whole_band(rows));
  const std::optional<Drift> drift = drift_of(rows, errors, all);
  if (!drift || drift->relative > 1) return false;
  NormError error = {*drift, errors.largest_result().value};
  if (errors.centres()) {
    const RowErrors::Quotients by = errors.quotients();
    error.quotient = {widened(moments->centre, by.of_mean), point(1) / by.scale, by.of_rounding};
    if (!is_regular(error.quotient->centre) || !is_regular(error.quotient->factor) || by.of_rounding.relative > 1)
      return false;
  }
  allow_norm(row, exact, error, results);
  return true;
}

}  // namespace tpcheck::rules
