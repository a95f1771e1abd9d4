#include "checkers/rules/norm_rows.h"

#include "reference/normalize.h"

namespace tpcheck::rules {
namespace {

class Means {
 public:
  Means(const NormRows& rows, const Band& band)
      : rows_(rows),
        summation_(rows.summation),
        terms_(rows.terms),
        length_(static_cast<double>(rows.length.hi)),
        band_(band),
        largest_(largest_element()),
        of_built_in_sum_(built_in_sum_error()) {
    if (terms_.count > 0) shift_ = mean_error();
    if (rows.welford())
      running_shift_ =
          stalling_error(rows.least_scatter()) < shift_ ? min(shift_, stalling_error(rows.scatter())) : shift_;
    if (sums_exactly()) shift_ = min(shift_, max(running_shift_, mean_error_besides_additions()));
    if (rows.plan.any_kernel()) shift_ += error_of_parts();
  }

  CentringErrors errors() const { return {shift_, factor_error(), wobble(), rows_.welford() ? variance_error() : 0}; }

 private:
  Mag deviation() const { return sqrt(Mag(band_.hi)); }
  bool is_constant() const { return !band_.whole && band_.hi == 0; }

  // In a row that is not constant, whose largest magnitude lies in (X / 2, X] for a power of two X, the elements that
  // differ from that one do so by h = X 2^-bits or more. So the variance is at least h^2 (n - 1) / n^2.
  Mag largest_element() const {
    if (band_.whole || is_constant() || length_ < 2) return terms_.largest;
    const Mag step = deviation() * length_ / lower_root(length_ - 1);
    return step < 0x1p900 ? min(terms_.largest, std::ldexp(1.0, exponent_of(step.value) + rows_.bits)) : terms_.largest;
  }

  // The error of the computed mean, where X is the row's largest magnitude.
  //
  // A sum in any order errs by u times its partial sums, so its mean by u min(P, (n + 1) X / 2), where P bounds them;
  // by the depth of its tree, also by depth u mean|x|. Welford's k-th mean errs by u |mean_k| and counts k / n at the
  // end, which gives the same first bound, and the second with X for mean|x|. Its divisions add 12 u X, and merging two
  // means 4 u X at each of log2 n levels. The final division, and applying the mean as x / s - mean / s, add 4 u X.
  Mag mean_error() const {
    const int64_t count = rows_.welford() ? summation_.length : terms_.count;
    const Mag partials = min(max(terms_.positive, terms_.negative), largest_ * ((length_ + 1) / 2));
    const Summation of_mean = summation_of_mean();
    const Mag by_partials = rows_.unit() * growth_of_sum(count, of_mean) * (partials + largest_);
    const Mag by_depth =
        expm1(log_error_of_sum(count, of_mean)) * (rows_.welford() ? largest_ : terms_.magnitude / length_);
    return min(min(by_partials, by_depth), of_built_in_sum_) + mean_error_besides_additions();
  }

  // What `partials` adds to the mean of a first pass. Each rounding is relative to the magnitudes under it.
  Mag error_of_parts() const {
    const op::Accumulation& declared = rows_.operation.accumulation;
    const Spills spills = declared_spills({.order = declared.order, .partials = declared.partials}, summation_.length);
    if (spills.empty()) return 0;
    const Mag size = min(terms_.magnitude / static_cast<double>(rows_.length.lo), largest_);
    return expm1(spills.relative_error(terms_.count)) * size * growth_of_sum(terms_.count, summation_of_mean());
  }

  // A running mean is no partial sum, so it may be held in f32 beside an f64 accumulator.
  Summation summation_of_mean() const {
    Summation of_mean = summation_;
    if (rows_.welford() && of_mean.acc.type == Scalar::F64) of_mean.acc = {};
    of_mean.spills = {};
    return of_mean;
  }

  Mag running_mean_roundings() const { return rows_.unit() * (16 + 4 * std::ceil(std::log2(length_))); }

  // An element that f32 does not hold may be rounded on its way into the sum, and not in its deviation. A case has
  // many rows, and is sharp enough by the depth.
  Mag built_in_sum_error() const {
    if (!rows_.built_in) return kUnbounded;
    const Mag by_size =
        band_.whole ? rows_.built_in->error_by_depth() * largest_ : rows_.built_in->error_per_term(largest_);
    const Mag of_terms = rows_.bits > format_of(Scalar::F32).precision ? rounding_error(largest_, {}) : 0;
    return of_terms + min(by_size, rows_.built_in->error_per_term(largest_, rows_.bits, deviation()));
  }

  // The built-in kernels only divide.
  Mag mean_error_besides_additions() const {
    if (rows_.built_in) {
      const bool is_exact = rows_.divides_exactly() || (is_constant() && sums_exactly());
      const Mag mean = largest_ + of_built_in_sum_;
      return (is_exact ? 0 : rounding_error(mean, {}) * kTwiceRounded) + rows_.underflow() * 4;
    }
    const Mag relative = rows_.welford() ? running_mean_roundings() : 4 * kHalfUlp;
    return relative * largest_ + rows_.underflow() * (rows_.welford() ? length_ + 4 : 4);
  }

  // Welford's means have a better bound on a nearly constant row, from the sum L of its distances from any one value.
  // The K-th errs by u X (K + 1) / 2. Each later addition, to nearest, errs by no more than its increment, so the error
  // grows by |x - mean_(k-1)| / k at most, and by 2 L / K in all. The best K gives 2 sqrt(u X L) + u X. From the mean,
  // L is at most n times the deviation.
  Mag stalling_error(Mag of_row) const {
    if (summation_.acc.mode != Rounding::Mode::Nearest) return kUnbounded;
    const Mag scatter = min(of_row, deviation() * length_);
    const Mag step = rows_.unit() * largest_;
    return (sqrt(step * scatter) * 2 + step) * 1.01 + mean_error_besides_additions();
  }

  // Whether no order of a first pass rounds. A user's may divide each term, which is exact only for a power of two.
  bool sums_exactly() const {
    if (rows_.plan.any_kernel() && !rows_.divides_exactly()) return false;
    const Scalar acc = summation_.acc.type;
    // The multiples of one value have its bits and those of the count.
    if (is_constant() && acc == Scalar::F32 && std::ldexp(length_, rows_.bits) <= 0x1p24) return true;
    const Mag reach = max(terms_.positive, terms_.negative);
    return terms_.quantum >= -126 && holds(Scalar::F32, terms_.quantum, reach) && holds(acc, terms_.quantum, reach);
  }

  // Welford's terms (x - mean_(k-1)) (x - mean_k) each have the mean's error e in both factors, which moves the
  // variance by at most 2.13 sigma e + e^2, and so the deviation sigma by less than 3 e. The first term is zero.
  Mag wobble() const { return running_shift_ * 3; }

  // That e, where the variance is bounded directly. Each level of merges then counts too, with the errors of those
  // below it, in a root sum of squares that is less than twice their total.
  Mag factor_error() const { return rows_.welford() ? running_shift_ + mean_error_besides_additions() : 0; }

  Mag variance_error() const {
    const Mag e = factor_error();
    return min(deviation() * e * 2.14, variance_error_of_few_bits()) + e * e * 1.01;
  }

  // The part that is linear in e is smaller where few elements make the variance. Merging groups of a and b elements,
  // whose means are D apart, adds D^2 w for w = a b / (a + b), and errs by 2 |D| w times the errors of both means. A
  // mean of k errs by X (u k / 2 + c). Each element adds its distance from the median m to |D| w, times the share of
  // the other group. On its way up those shares add up to at most log n, and the other groups' sizes to n. So the sum
  // of squares errs by L X (u n + 4 c log n), where L is the sum of the distances.
  //
  // L is at most n sigma. No distance is below |m| 2^-bits, and their squares add up to at most 2 n sigma^2, so L |m|
  // is at most 2^(bits + 1) n sigma^2. And X is at most |m| + (sqrt(n) + 1) sigma.
  Mag variance_error_of_few_bits() const {
    const Mag u = rows_.unit() * growth_of_sum(summation_.length, summation_of_mean());
    const Mag levels = Mag(std::log(length_)) * kLibraryMargin * 4;
    const Mag per_size = u * length_ + levels * (u * 1.5 + running_mean_roundings());
    const Mag size = power_of_two(rows_.bits + 1) + sqrt(Mag(length_)) + 1;
    return per_size * size * band_.hi + levels * rows_.underflow() * (length_ + 4) * deviation();
  }

  const NormRows& rows_;
  const Summation& summation_;
  const Terms& terms_;
  double length_;
  Band band_;
  Mag largest_;          // Of the elements.
  Mag of_built_in_sum_;  // Over the length.
  Mag shift_;            // The error of the mean.
  Mag running_shift_;    // The same for Welford's means alone.
};

}  // namespace

NormRows::NormRows(const op::Normalize& operation, Enclosures row, Extent copies, int bits, const Plan& plan,
                   const Enclosure& energy, const std::optional<RowFacts>& facts)
    : operation(operation),
      plan(plan),
      row(row),
      copies(copies),
      bits(bits),
      length{std::ssize(row) * copies.lo, std::ssize(row) * copies.hi},
      summation(row_summation(operation.accumulation, length, plan)),
      built_in(TeamSum::of(operation.accumulation, length, plan)),
      energy(energy),
      all(facts ? facts->hull : hull_of(row)) {
  if (facts) {
    terms = Terms::of(*facts);
    least = facts->least;
    return;
  }
  for (const Enclosure& x : row) {
    terms.add(x, copies.hi);
    least = std::min(least, mignitude(x));
  }
}

std::vector<Enclosure> NormRows::deviations() const {
  return reference::deviations<double>(operation.kind, row, copies);
}

// The median is the best such value.
Mag NormRows::scatter() const {
  if (scatter_) return *scatter_;
  std::vector<double> tops = reference::each([](const Enclosure& x) { return x.hi; }, row);
  const auto middle = tops.begin() + std::ssize(tops) / 2;
  std::nth_element(tops.begin(), middle, tops.end());
  if (!std::isfinite(*middle)) return kUnbounded;
  Mag total;
  for (const Enclosure& x : row) total += magnitude(x - point(*middle));
  return *(scatter_ = total * static_cast<double>(copies.hi));
}

// No distance from the median is more than the row's span, and their squares add up to at least n times the variance.
double NormRows::least_scatter() const {
  const double guess = std::max(energy.lo, 0.0) * static_cast<double>(length.lo) / (all.hi - all.lo);
  return guess < kInfinity ? std::max(guess, 0.0) : 0;
}

CentringErrors centring_errors(const NormRows& rows, const Band& band) {
  return rows.centres() ? Means(rows, band).errors() : CentringErrors{};
}

}  // namespace tpcheck::rules
