// Below, p is a key's weight, v its value and o = sum p v the output. A kernel forms sum a v / sum b, where a and b are
// both p but for a common factor and their errors. An error that a and b share moves o in proportion to |v - o|, one of
// a alone in proportion to |v|, and one of the divisor in proportion to |o|. u is kHalfUlp and U is kUlp.
#include "checkers/rules/weighted_mean.h"

#include "checkers/rules/accuracy.h"
#include "checkers/rules/attention_order.h"
#include "checkers/rules/attention_ranges.h"
#include "checkers/rules/half_functions.h"
#include "checkers/rules/rounding.h"
#include "checkers/rules/softmax.h"
#include "checkers/rules/weighted_columns.h"
#include "core/arithmetic.h"

namespace tpcheck::rules {
namespace {

// The weight of a key that is kWidestGap below another.
constexpr double kNegligibleShare = 0x1p-158;

// A user's running maximum may lag, so that exponentials reach 256, or be raised, so that they stay below 1 / 8.
constexpr double kMostLag = 256;
constexpr double kMostHeadroom = 8;
constexpr double kLogOfMostLag = 5.55;

// Tensor cores take an f32 probability as three bf16 terms, or, times 2^14, as two f16 terms, which hold 22 bits. The
// small terms go first, so that adding them costs less than one more instruction.
constexpr double kSplitError = 6 * kUlp;
constexpr double kSplitUnderflow = 0x1p-39;

// The loops over keys round to nearest, which is far faster than rounding up. This covers the few roundings of one
// formula, whose operands are positive. No weight is zero, so none of them takes zero times infinity.
double raised(double bound) { return bound * (1 + 0x1p-49); }

// e^x - 1 is below x + 0.501 x^2 for such a small x.
double quick_expm1(double x) { return x <= 0x1p-10 ? x + 0.501 * x * x : expm1(Mag(x)).value; }

// Sums over the visible keys, for one output.
struct Column {
  Enclosure range;  // Of v.
  Mag size;         // sum weight |v|
  Mag shared;       // sum shared |v - o|
  Mag apart;        // sum apart max(|v|, |v - o|)
};

// Logits that move by d make the weights p e^d / Z, with Z >= 1 - sum p |d|. Since sum p (v - o) = 0, the output moves
// by sum p (e^d - 1) (v - o) / Z. Where the errors are too large for that, it still moves by at most the new weights
// times |v - o|, and a new weight is at most e to the least gap that is left below another key.
class Weights {
 public:
  explicit Weights(const Query& query) : query_(query), copies_(static_cast<double>(query.scores.copies().hi)) {
    const int64_t keys = std::ssize(query.errors);
    const std::span logits = query.scores.logits.cells().subspan(query.row * keys, keys);
    const std::span exact = query.scores.weights.cells().subspan(query.row * keys, keys);
    top = reference::largest<double>(logits);
    const auto error = [&](int64_t key) { return query.errors[key].value; };
    double sure_top = -kInfinity;
    shares.reserve(keys);
    for (int64_t key = 0; key < keys; ++key) {
      if (!has_reals(logits[key])) continue;
      shares.push_back({key, std::min(raised(top.hi - logits[key].lo), kWidestGap)});
      if (least(logits[key]) > sure_top) sure_top = std::max(sure_top, sum_ends(least(logits[key]), -error(key)).down);
    }
    const auto lead = [&](int64_t key) { return sum_ends(sum_ends(logits[key].hi, error(key)).up, -sure_top).up; };
    const auto is_negligible = [&](int64_t key) {
      return logits[key].hi - sure_top < -kWidestGap && lead(key) < -kWidestGap;
    };
    double worst = 0;
    double errors = 0;
    for (const Share& share : shares) {
      if (is_negligible(share.key)) continue;
      worst = std::max(worst, error(share.key));
      errors += error(share.key) * exact[share.key].hi;
    }
    const Mag left_out = count() * kNegligibleShare;
    const Mag mean_error = min(over_keys(errors), worst) + left_out;
    const double inverse_of_z = (1 + compounded(mean_error)).value;
    for (Share& share : shares) {
      share.gap = std::min(raised(share.gap + worst * 2), kWidestGap);
      if (is_negligible(share.key)) {
        share.weight = share.shared = 2 * kNegligibleShare;
      } else if (mean_error <= 0.25) {
        const double before = inverse_of_z * std::max(exact[share.key].hi, 0x1p-500);
        share.shared = std::min(raised(before * quick_expm1(error(share.key))), inverse_of_z);
        share.weight = std::min(raised(before + share.shared), 1.0);
      } else {
        share.weight = share.shared = min(Mag(std::exp(lead(share.key))) * kLibraryMargin, 1).value;
      }
    }
    worst_ = worst + left_out * 8;
  }

  // Moves each logit by this much more.
  void shake(Mag error) {
    const double change = expm1(error).value;
    const double growth = ((1 + Mag(change)) * (1 + Mag(change))).value;
    for (Share& share : shares) {
      share.shared = raised((share.shared + share.weight * change) * growth);
      share.weight = std::min(raised(share.weight * growth), 1.0);
    }
    worst_ += error;
  }

  // Bounds a sum over all keys, from a plain one over the shares.
  Mag over_keys(double sum) const { return (Mag(sum) + 0x1p-1000) * copies_ * (1 + (count() + 4) * 0x1p-52); }

  // In a proof the weights' bounds sum to far more than 1, and the range of v bounds the sums better: logits that move
  // by d move at most tanh(d / 2) of the weight.
  std::vector<Column> columns(const Grid<Enclosure>& values) const {
    const ColumnSums sums = column_sums(shares, values, query_.outputs);
    const Mag moved = share_moved_by(worst_);
    std::vector<Column> all(sums.lo.size());
    for (size_t e = 0; e < all.size(); ++e) {
      const Enclosure range = between(sums.lo[e], sums.hi[e]);
      all[e] = {range, min(over_keys(sums.size[e]), magnitude(range)),
                min(over_keys(sums.shared[e]), farthest(range, range) * moved), over_keys(sums.apart[e])};
    }
    return all;
  }

  Mag copies() const { return copies_; }
  Mag count() const { return copies_ * static_cast<double>(shares.size()); }

  Enclosure top;
  std::vector<Share> shares;

 private:
  const Query& query_;
  Mag copies_;
  Mag worst_;  // Of the logits' errors, but for those of negligible keys.
};

// How a kernel may add over the keys.
struct Algorithm {
  Algorithm(const op::Attention& operation, const Step& step)
      : any(step.plan.any_kernel()),
        sum(summation_of(operation.accumulation, step.operands[reference::kKeys].computed.extents().rbegin()[1].hi)),
        rounds_probabilities(format_of(operation.probabilities.type).precision < format_of(Scalar::F32).precision),
        narrow(sum.acc != Rounding{} && sum.acc.type != Scalar::F64),
        u(max(unit_roundoff(sum.acc), kHalfUlp)),
        half(step.plan),
        coarser(any ? declared_spills(operation.accumulation, sum.length) : Spills()),
        products(any ? operation.accumulation.products : std::nullopt),
        partials(any ? operation.accumulation.partials : std::nullopt),
        fp8_unit(Fp8Unit::of(operation.accumulation, sum.length, step.plan)) {
    if (fp8_unit) fp8_unit->is_rescaled = true;
    const int64_t blocks = count_parts(sum.length, kBlockKeys);
    rescalings = any ? sum.length - 1 : blocks + 2;
    divisor_depth = any ? sum.length - 1 : kBlockKeys + blocks + kMostSplits;
    if (sum.order == op::Order::Any) sum.depth = std::min(sum.depth, divisor_depth);

    const Scalar values = step.operand_node(reference::kValues).type;
    const Scalar probabilities = operation.probabilities.type;
    sum.tensor_core_block = tensor_core_block(operation.accumulation, step, reference::kValues, reference::kValues);
    if (any && rounds_probabilities && probabilities != values) sum.tensor_core_block /= 2;
    if (rounds_probabilities) {
      of_probabilities = Drift::of(underflow_error(operation.probabilities), unit_roundoff(operation.probabilities));
    } else if (on_tensor_cores()) {
      of_probabilities = Drift::of(kSplitUnderflow, kSplitError);
    }
    if (!on_tensor_cores()) return;
    hidden_value = least_normal_factor(values);
    hidden_probability = rounds_probabilities ? least_normal_factor(probabilities) : 0x1p-28;
  }

  bool on_tensor_cores() const { return sum.tensor_core_block > 0; }
  // The most instructions that add this many terms.
  int64_t instructions(int64_t terms) const { return on_tensor_cores() ? terms / sum.tensor_core_block + 2 : 0; }

  bool any;
  Summation sum;  // Of p v.
  bool rounds_probabilities;
  bool narrow;  // Whether the accumulator is worse than f32,
  Mag u;        // and its unit roundoff.
  HalfExponential half;
  Spills coarser;  // The next two.
  std::optional<Rounding> products;
  std::optional<Rounding> partials;
  std::optional<Fp8Unit> fp8_unit;
  int64_t rescalings;
  int64_t divisor_depth;  // The divisor is added in f32.
  Drift of_probabilities;
  Mag hidden_value;  // What a tensor core takes a subnormal factor for; see `Terms::hidden`.
  Mag hidden_probability;
};

// The errors that all outputs of a query have in common, and from them each output's.
class Mean {
 public:
  Mean(const Query& query, const op::Attention& operation, const Step& step)
      : plan_(step.plan), by_(operation, step), weights_(query), count_(weights_.count()) {
    if (weights_.shares.empty()) return;
    count_heavy_keys();
    add_exponentials();
    add_roundings(operation.probabilities);
    if (by_.partials) in_parts_ = census(unit_roundoff(*by_.partials) * 0.125);
    if (by_.fp8_unit) in_unit_ = census(0x1p-14);
    const Mag of_additions = kHalfUlp * (at_most(by_.divisor_depth) + at_most(by_.rescalings));
    const Mag of_truncations = kUlp * at_most(by_.any ? by_.instructions(by_.sum.length) : 0);
    of_divisor_ = expm1(compounded(of_divisor_ + of_additions + of_truncations + kFastDivisionError + kHalfUlp));
  }

  bool is_empty() const { return weights_.shares.empty(); }
  std::vector<Column> columns(const Grid<Enclosure>& values) const { return weights_.columns(values); }

  // Whatever the logits' errors, the moved weights give a mean of the values.
  Outcome outcome(const Column& column, const Enclosure& exact, bool may_be_empty) const {
    const Mag largest = magnitude(column.range);
    if (largest == 0) return {point(0), {}};
    const Mag output = min(magnitude(exact) + column.shared, largest);
    const Mag apart = min(column.apart, (apart_.relative + apart_.floor * 2) * largest) + apart_.at(1) * column.shared;
    Mag coarse = error_of_products(column.size + apart);
    coarse += error_of_fp8_unit(column.size + apart + coarse, output + apart + coarse, largest);
    coarse += error_of_partials(column.size + apart + coarse, output + apart + coarse, largest);
    const Mag of_sum = coarse + error_of_sum(column.size + apart + coarse, output + apart + coarse, largest);
    const Mag own = (apart + of_sum) / excess(1, rounded_) * (1 + of_divisor_) + of_divisor_ * output;
    const Enclosure range = may_be_empty ? hull(column.range, point(0)) : column.range;
    const Drift drift = Drift::of(column.shared + own);
    const Enclosure allowed = intersection(widened(exact, drift), widened(range, Drift::of(own)));
    return with_overflow(with_sign_of(range, {allowed, drift}), largest);
  }

 private:
  // The keys whose numerators may be above a threshold, and the sum of the others'.
  struct Census {
    int64_t heavy = 0;
    Mag heaviest;
    Mag light;
  };

  Census census(Mag threshold) const {
    Census census;
    for (const Share& share : weights_.shares) {
      const Mag numerator = Mag(share.weight) + share.apart;
      census.heaviest = max(census.heaviest, numerator);
      census.heavy += numerator > threshold ? static_cast<int64_t>(weights_.copies().value) : 0;
      census.light += numerator > threshold ? 0 : numerator * weights_.copies();
    }
    return census;
  }

  // Of something that happens at most once for each heavy key but one, and at most `limit` times.
  Mag at_most(int64_t limit) const { return min(merges_, static_cast<double>(limit)); }

  // Rounding to nearest errs by no more than the smaller operand, so a light key costs twice its own term, and the
  // heavy ones err as if they were alone. A tensor core drops a term below 2^-26 of the largest, and for one above
  // that may lose an ulp of the sum of 33: 2^10 times the term. Only a key that is light itself, though it was counted
  // as heavy, is rescaled for a light one.
  void count_heavy_keys() {
    const double cost = by_.on_tensor_cores() ? 0x1p10 : 2;
    const Mag threshold = by_.sum.acc.mode == Rounding::Mode::Nearest ? by_.u * (0.5 / cost) : 0;
    const Mag all_rescalings = min(count_, static_cast<double>(by_.rescalings));
    const Mag of_rescalings = expm1((kExpError + by_.u * 2) * all_rescalings);
    growth_ = growth_of_sum(static_cast<int64_t>(count_.value), by_.sum) * (1 + expm1(by_.u * 2 * all_rescalings));
    const double of_light = (growth_ * cost + of_rescalings).value;
    const double of_heavy = (threshold * of_rescalings).value;
    double heavy = 0;
    double apart = 0;
    for (Share& share : weights_.shares) {
      const bool is_light = share.weight < threshold.value;
      heavy += is_light ? 0 : 1;
      share.apart = is_light ? raised(share.weight * of_light) : of_heavy;
      apart += share.apart;
    }
    apart_.floor = weights_.over_keys(apart);
    merges_ = excess((weights_.copies() * heavy).value, 1);
    of_divisor_ = apart_.floor;
  }

  // Each merge rescales one side by an exponential. So two keys differ by at most all those errors, and each by half of
  // them from the middle. The gaps that rescale a key add up to its own. In a kernel of two passes, or one that merges
  // splits by their log-sum-exp, a numerator also has a second exponential, a division and a logarithm that the divisor
  // lacks; and the rescaling is the divisor's alone. sum p gap is at most log n.
  void add_exponentials() {
    const Mag slope = kFastExpSlope + (by_.any ? 3 : 1) * kHalfUlp + by_.half.slope;
    const Mag of_rescaling = at_most(by_.rescalings) * (kExpError / 2);
    weights_.shake(of_rescaling + (by_.any ? slope * kLogOfMostLag : 0));

    const Mag log_count = Mag(std::log(count_.value)) * kLibraryMargin;
    const Mag of_passes = kExpError + kFastDivisionError + kUlp + kFastLogNearOne +
                          log_count * (kFastLogError + slope) + stable_shift_error(magnitude(weights_.top));
    const Mag base = kExpError + by_.half.error + (by_.any ? of_passes : 0);
    const Mag higher_orders = 1 + expm1(base + slope * kWidestGap);
    const Mag with_rounding = higher_orders * (1 + by_.of_probabilities.relative);
    for (Share& share : weights_.shares)
      share.apart = raised(share.apart + share.weight * (base.value + slope.value * share.gap) * with_rounding.value);
    apart_.relative = (base + slope * log_count) * with_rounding;
    of_divisor_ += apart_.relative + (by_.any ? of_rescaling : 0);
  }

  // Rounded before it is normalised, a probability's underflow is divided by the sum of the exponentials, which is at
  // least 1 / the largest p. Rounded after, it is not. Only a stochastic rounding, or an exponential of 16 bits, loses
  // more than the probability.
  void add_roundings(const Rounding& rounding) {
    Mag heaviest;
    for (const Share& share : weights_.shares) heaviest = max(heaviest, share.weight);
    const Mag units = by_.any ? max(heaviest * kMostHeadroom, 1) : heaviest;
    const Mag underflow = (max(by_.of_probabilities.floor, kLeastNormal) + by_.half.floor) * units;
    const bool may_grow = by_.half.is_allowed() || (by_.rounds_probabilities && rounding.is_stochastic());
    const double most_lost = (1 + of_divisor_).value;
    double all_lost = 0;
    for (Share& share : weights_.shares) {
      const double relative = share.weight * by_.of_probabilities.relative.value;
      const double absolute = may_grow ? underflow.value : std::min(underflow.value, share.weight * most_lost);
      share.apart = raised(share.apart + std::max(relative, absolute));
      all_lost += absolute;
    }
    const Mag lost = weights_.over_keys(all_lost);
    apart_ = {kUnbounded, apart_.floor + lost, apart_.relative + by_.of_probabilities.relative};
    rounded_ = by_.of_probabilities.relative + lost;
  }

  // These three take `size` and `total` as `error_of_sum` does. In the units of the result, an underflow is at most
  // kMostHeadroom times its own size.
  Mag error_of_products(Mag size) const {
    if (!by_.products) return 0;
    return unit_roundoff(*by_.products) * size + underflow_error(*by_.products) * count_ * kMostHeadroom;
  }

  // A light term loses at most itself. If it is not dropped, a step is no larger, and its result loses at most two.
  Mag error_of_fp8_unit(Mag size, Mag total, Mag largest) const {
    if (!by_.fp8_unit) return 0;
    const Mag reach = min(size, (size + total) * 0.5);
    const auto of_keys = [&](int64_t count) {
      const Mag term = min(size, in_unit_.heaviest * largest);
      return by_.fp8_unit->error({count, term, reach, reach, size}, term).absolute;
    };
    const Mag by_weight = of_keys(in_unit_.heavy) + in_unit_.light * largest * 3;
    return min(of_keys(static_cast<int64_t>(count_.value)), by_weight) * growth_;
  }

  // A part may be rounded as it is or once it is normalised, which is the same relative error. The parts share no keys,
  // and each sum of parts is at most the terms of one sign. To nearest, merging a light group into a rounded one errs
  // by no more than it changes that: twice the group's share of the values, and a few roundings to f32.
  Mag error_of_partials(Mag size, Mag total, Mag largest) const {
    if (!by_.partials) return 0;
    const Mag u = unit_roundoff(*by_.partials);
    const Mag reach = min(size, (size + total) * 0.5);
    const auto parts = static_cast<double>(most_parts(by_.sum.length));
    const auto merges = [&](double keys) { return std::max(std::min(parts, keys) - 1, 0.0); };
    const auto depth = [&](double keys) {
      return by_.sum.order == op::Order::Pairwise ? std::min<double>(merges(keys), by_.sum.depth) : merges(keys);
    };
    const auto growth = [&](double keys) { return 1 + expm1(u * (depth(keys) + 1)); };
    const auto of_keys = [&](double keys) {
      return u * (size + min(reach * merges(keys), size * depth(keys))) * growth(keys);
    };
    const Mag floor = underflow_error(*by_.partials) * (2 * kMostHeadroom) * (merges(count_.value) + 1);
    const Mag of_all = of_keys(count_.value) + floor * growth(count_.value);
    if (by_.partials->mode != Rounding::Mode::Nearest) return of_all;
    const auto heavy = static_cast<double>(in_parts_.heavy);
    const Mag of_light = (in_parts_.light * largest * 3 + floor) * growth(count_.value) +
                         (8 * kUlp + by_.u * 2) * merges(count_.value) * reach;
    return min(of_all, of_keys(heavy) + of_light * growth(heavy));
  }

  // Of sum a v, where sum |a v| is at most `size` and |sum a v| at most `total`. Rescaling changes no ratio, so in the
  // units of the result no partial sum exceeds the terms of one sign. Each addition, rescaling and instruction errs in
  // proportion to its partial sum. A user's kernel may also divide its running sum by the running divisor, and multiply
  // it back, for every 32 keys; and it may round a normalised split to the accumulator again as it merges it.
  Mag error_of_sum(Mag size, Mag total, Mag largest) const {
    const Mag reach = min(size, (size + total) * 0.5);
    const Mag of_narrowing = by_.narrow ? by_.u : 0;
    const auto each_step = [&](Mag steps, int64_t depth) {
      return min(steps * reach, size * static_cast<double>(depth));
    };
    const int64_t instructions = by_.instructions(by_.sum.length);
    const int64_t renormalisations = by_.any ? by_.sum.length / kBlockKeys : 0;
    const Mag of_steps =
        by_.u * each_step(merges_, by_.sum.depth) + (kHalfUlp + of_narrowing * 2) * at_most(by_.rescalings) * reach +
        kUlp * each_step(at_most(instructions), by_.any ? instructions : by_.instructions(kBlockKeys)) +
        (4 * kUlp + of_narrowing) * static_cast<double>(renormalisations) * reach;
    const Mag of_terms = (kHalfUlp + of_narrowing * (by_.any ? 2 : 1)) * size;
    const Mag of_subnormals = kHalfUlp * (by_.hidden_value + by_.hidden_probability * largest) +
                              max(underflow_error(by_.sum.acc), kLeastNormal) * 3;
    return (of_steps + of_terms + of_subnormals * count_ * (by_.any ? kMostHeadroom : 1)) * growth_;
  }

  // Before the largest logit is seen, every key may have an exponential of 1. A kernel lets its maximum lag only where
  // the accumulator has f32's range. A part is normalised where it would otherwise overflow, and the maximum does not
  // lag where a product would.
  Outcome with_overflow(const Outcome& outcome, Mag largest) const {
    const Mag term = largest * (1 + apart_.relative);
    if (by_.coarser.overflow(term + outcome.drift.absolute, term, plan_.overflows)) return unrestricted();
    const Format& format = format_of(by_.narrow ? by_.sum.acc.type : Scalar::F32);
    const double lag = by_.any && format.highest > 0x1p127 ? kMostLag : 1;
    const Mag unnormalised = largest * count_ * lag * growth_ * (1 + apart_.relative);
    const bool stops = by_.sum.acc.saturate || by_.sum.acc.mode != Rounding::Mode::Nearest;
    if (unnormalised <= format.highest || (!plan_.overflows && !stops)) return outcome;
    if (stops)
      return {anything(unnormalised * kMostLag < 0x1p127 && by_.sum.acc.saturate ? kNoSpecial : kAnySpecial),
              Drift::of(kUnbounded)};
    return {with_specials(outcome.allowed, kAnySpecial), Drift::of(kUnbounded)};
  }

  const Plan& plan_;
  const Algorithm by_;
  Weights weights_;
  Mag count_;
  Mag merges_;   // One less than the heavy keys.
  Mag growth_;   // Of a partial sum, by its roundings.
  Drift apart_;  // The sum of the shares' `apart`: in proportion to their weights, and the rest.
  Mag rounded_;  // The part of that by which a divisor of rounded probabilities may fall.
  Census in_parts_;
  Census in_unit_;
  Mag of_divisor_;  // Its other errors, and the division's.
};

bool is_bounded(const Query& query) {
  return std::all_of(query.errors.begin(), query.errors.end(), [](Mag error) { return error.bounded(); });
}

}  // namespace

// A weight may underflow to zero, so an infinite value may give NaN.
std::vector<Outcome> weighted_means(const Query& query, const op::Attention& operation, const Step& step) {
  const bool is_free = operation.empty_is_any && step.plan.any_kernel() && query.scores.may_be_empty[query.row];
  if (is_free || !is_bounded(query)) return {query.outputs.size(), unrestricted()};
  const Mean mean(query, operation, step);
  if (mean.is_empty()) return reference::each(exact_unless_undefined, query.outputs);
  const auto one = [&](const Column& column, const Enclosure& exact) {
    return is_finite(exact) ? mean.outcome(column, exact, query.scores.may_be_empty[query.row]) : unrestricted();
  };
  return reference::each(one, mean.columns(query.values), query.outputs);
}

// sum p' v' - sum p v = sum p' (v' - v) + sum (p' - p) v.
std::vector<Drift> weighted_mean_drifts(const Query& query, const Grid<Enclosure>& value_errors) {
  if (!is_bounded(query)) return {query.outputs.size(), Drift::of(kUnbounded)};
  const Weights weights(query);
  if (weights.shares.empty()) return {query.outputs.size(), Drift{}};
  const auto one = [](const Column& values, const Column& errors, const Enclosure& ideal) {
    return Drift::of(is_finite(ideal) ? values.shared + errors.size : kUnbounded);
  };
  return reference::each(one, weights.columns(query.values), weights.columns(value_errors), query.outputs);
}

}  // namespace tpcheck::rules
