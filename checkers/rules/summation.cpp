// Below, u is the accumulator's unit roundoff. summation_lanes.h follows the commonest sums in vectors.
#include "checkers/rules/summation.h"

#include "checkers/rules/kernel_order.h"
#include "checkers/rules/rounding.h"
#include "core/arithmetic.h"

namespace tpcheck::rules {
namespace {

using op::Order;
using Mode = Rounding::Mode;

// Up to this x, e^x is at most 1 + 1.01 x.
constexpr double kMostLinearGrowth = 0.01;

// Rounding is monotone, so a sum of k terms of at most t stays at most k t if the type holds every such k t: round t
// up until it does. Otherwise allow for growth by the rounding errors.
Mag step_bound(Mag largest, int64_t count, Mag growth, Scalar type) {
  const int spare_bits = format_of(type).precision - ceil_log2(count);
  if (spare_bits < 1 || !(largest > 0x1p-900 && largest < 0x1p900)) return largest * growth;
  const double step = power_of_two(std::max(exponent_of(largest.value) + 1 - spare_bits, spacing_exponent(type, 0)));
  return min(largest * growth, std::ceil(largest.value / step) * step);
}

// Each addition errs by at most half an ulp of its result. Sort the additions of any tree by the terms under them: the
// i-th has at most i + 1. So no tree errs more than the sequential one, whose steps are counted binade by binade.
Mag any_tree_error(int64_t count, const Partials& partials, const Rounding& acc) {
  const auto terms = static_cast<double>(count);
  const bool soon_at_most = !(partials.most * 16 > partials.each * (terms - 1));
  if (soon_at_most || !(partials.most < 0x1p1000)) return rounding_error(partials.most, acc) * (terms - 1);
  Mag error;
  double ceiling = power_of_two(std::max(exponent_of((partials.each + partials.offset).value), -1022) + 1);
  for (double counted = 1; counted < terms; ceiling *= 2) {
    const double fitting = std::floor(quotient_ends(excess(ceiling, partials.offset), partials.each.value).down);
    const double reached = ceiling >= partials.most ? terms : std::clamp(fitting, counted, terms);
    error += rounding_error(min(ceiling, partials.most), acc) * (reached - counted);
    counted = reached;
  }
  return error;
}

// In a tree of depth d, at most 2^(d - h) additions have height h, and each has at most 2^h terms under it.
Mag pairwise_error(int depth, const Partials& partials, const Rounding& acc) {
  Mag error;
  for (int height = 1; height <= depth; ++height) {
    const Mag size = min(partials.each * power_of_two(height), partials.most);
    error += rounding_error(size, acc) * power_of_two(depth - height);
  }
  return error;
}

// Rounding is monotone, so a partial sum is at most the computed sum of its terms of one sign. That grows by 1 + u for
// each rounding above a term, and e^x <= 1 + 2x up to x = 1. To nearest it also grows at most linearly with the count
// (Jeannerod and Rump, 2013), here doubled for sums that round through f32. Toward zero, only that detour can grow.
Mag growth_of(int64_t count, int64_t depth, const Rounding& acc) {
  const auto roundings = static_cast<double>(depth);
  if (acc.mode == Mode::TowardZero) return acc.type == Scalar::F64 ? 1 : 1 + expm1(Mag(kHalfUlp) * roundings);
  const Mag first_order = unit_roundoff(acc) * roundings;
  if (first_order <= kMostLinearGrowth) return 1 + first_order * 1.01;
  const Mag linear = 1 + unit_roundoff(acc) * (2 * static_cast<double>(count));
  return min(1 + expm1(first_order), acc.mode == Mode::Nearest ? linear : kUnbounded);
}

// Each term loses half an ulp of the largest, or all lose u of their magnitudes. The relative part is of those.
Drift term_error(const Terms& terms, int bits, const Rounding& rounding) {
  if (holds(rounding.type, terms.quantum, terms.largest)) return {};
  const auto count = static_cast<double>(terms.count);
  const Mag floor = terms.quantum < spacing_exponent(rounding.type, 0) ? underflow_error(rounding) * count : 0;
  if (bits <= format_of(rounding.type).precision) return Drift::of(floor);
  const Mag u = unit_roundoff(rounding);
  return {min(floor + u * terms.magnitude, rounding_error(terms.largest, rounding) * count), floor, u};
}

// One sum in a float accumulator.
class FloatSum {
 public:
  FloatSum(const Terms& terms, const Enclosure& start, const Summation& summation, const Plan& plan)
      : summation_(summation),
        acc_(summation.acc),
        spills_(summation.spills),
        plan_(plan),
        terms_(terms),
        largest_term_(terms.largest),
        start_(magnitude(start)) {
    if (has_start()) terms_.add(start);
    if (terms_.count == 0) return;
    depth_ = std::min(terms_.count - 1, summation.depth + (has_start() ? 1 : 0));
    of_terms_ = error_of_terms();
    exact_ = is_exact();
    if (exact_) return;
    growth_ = growth_of(terms_.count, depth_, acc_) * spills_.growth(terms_.count);
    lost_in_spills_ = spills_.underflow(terms_.count, terms_.quantum);
  }

  Outcome outcome(const Enclosure& exact) const { return with_overflow(exact_ ? Outcome{exact, {}} : rounded(exact)); }

 private:
  bool has_start() const { return start_ > 0; }
  bool on_tensor_cores() const { return summation_.tensor_core_block > 0; }
  Mag count() const { return static_cast<double>(terms_.count); }
  Mag reach() const { return max(terms_.positive, terms_.negative); }

  // Atomic additions flush subnormals even under `math ieee`.
  bool flushes() const {
    return terms_.quantum < -126 && (plan_.fast() || (summation_.order == Order::Any && plan_.any_kernel()));
  }

  // Terms round to f32 where they are products, and then to the accumulator, as a starting value does. Any other term
  // has counted its own rounding to f32; but if it skipped that, a subnormal partial sum drops its last bits instead.
  Drift error_of_terms() const {
    const int bits = summation_.rounds_terms ? summation_.term_bits : format_of(Scalar::F32).precision;
    const bool in_f32 = summation_.rounds_terms || acc_.type != Scalar::F64;
    const Drift to_f32 = in_f32 ? term_error(terms_, bits, {}) : Drift{};
    if (acc_ == Rounding{}) return to_f32;
    return then(to_f32, term_error(terms_, has_start() ? 64 : summation_.term_bits, acc_));
  }

  // Exact in every order if the accumulator holds each multiple of the quantum that a partial sum can be. A tensor
  // core keeps 24 bits below its largest term.
  bool is_exact() const {
    return of_terms_.is_zero() && !flushes() && holds(acc_.type, terms_.quantum, reach()) &&
           spills_.hold(terms_.quantum, reach(), largest_term_) &&
           (!summation_.fp8_unit || summation_.fp8_unit->holds(terms_)) &&
           (!on_tensor_cores() || holds(Scalar::F32, terms_.quantum, terms_.hidden));
  }

  // What one term of this size may round to.
  Mag once_rounded(Mag size) const {
    const Scalar coarsest = acc_.type == Scalar::F64 && summation_.rounds_terms ? Scalar::F32 : acc_.type;
    return of_terms_.is_zero() || !size.bounded() ? size : round_unbounded(size.value, coarsest, Direction::Up);
  }

  // What terms whose magnitudes sum to `total` may round to, together.
  Mag all_rounded(Mag total) const { return total == 0 ? total : total + of_terms_.at(total) + lost_in_spills_; }

  Partials partials() const {
    const Mag largest = once_rounded(largest_term_);
    const Mag each =
        has_start() || !spills_.empty() ? largest * growth_ : step_bound(largest, terms_.count, growth_, acc_.type);
    const Mag offset = (once_rounded(start_) + lost_in_spills_) * growth_;
    return {each, offset, min(all_rounded(reach()) * growth_, each * count() + offset)};
  }

  // Each addition errs by u times a partial sum, and a term is in at most `depth` of those. As for the terms, the
  // relative part is of the sum of magnitudes.
  Drift error_of_additions(const Partials& partials) const {
    const Mag relative = unit_roundoff(acc_) * static_cast<double>(depth_) * growth_;
    Mag absolute = min(any_tree_error(terms_.count, partials, acc_), relative * all_rounded(terms_.magnitude));
    if (summation_.order == Order::Pairwise) {
      absolute = min(absolute, pairwise_error(static_cast<int>(summation_.depth), partials, acc_));
    }
    const Mag flushed = flushes() ? count() * (2 * kLeastNormal) : 0;
    return {absolute + flushed, flushed, relative};
  }

  // Aligning a term loses less than half an ulp of the largest, as an addition does, unless a subnormal factor hides
  // its size. Each instruction then truncates its result, which loses up to a whole ulp more. Sorted by size, the i-th
  // instruction has at most (i + 1) L terms under it, so all but the last four lose 1 / L of what a truncating
  // sequential sum would.
  Drift error_of_tensor_cores(const Partials& partials) const {
    const int block = summation_.tensor_core_block;
    const auto instructions = static_cast<double>(std::min(terms_.count - 1, summation_.length / block + 2));
    const Mag worst = rounding_error(partials.most, kTensorCoreRounding);
    const Mag truncated =
        min(worst * instructions, any_tree_error(summation_.length, partials, kTensorCoreRounding) / block + worst * 4);
    const Mag floor = count() * (terms_.hidden * kHalfUlp + (terms_.quantum < -149 ? 0x1p-148 : 0));
    return {truncated + floor, floor, growth_ * kUlp * instructions};
  }

  // Any other rounding may have made the terms and the running sum grow.
  Drift error_of_fp8_unit() const {
    const Drift drift = summation_.fp8_unit->error(terms_, largest_term_, start_);
    const Mag growth = growth_ * (1 + kUlp);
    return {drift.absolute * growth, drift.floor * growth, drift.relative * growth};
  }

  Drift error_of_spills(const Partials& partials) const {
    const Mag relative = spills_.relative_error(terms_.count) * growth_;
    Mag absolute;
    for (const SpillSeries& series : spills_) {
      const Mag by_depth = unit_roundoff(series.rounding) * static_cast<double>(series.depth) * growth_;
      absolute +=
          min(series.errors(terms_.count, partials).first, by_depth * all_rounded(terms_.magnitude) + lost_in_spills_);
    }
    return {absolute, lost_in_spills_ * (1 + relative), relative};
  }

  // The error of a sum is the sum of its roundings' errors, and the stochastic ones mostly cancel. `others` bounds
  // those of the terms and the additions. A stochastic accumulator rounds a term at most once alone, from its exact
  // value.
  Mag likely_error(const Partials& partials, Mag others) const {
    const int64_t count = terms_.count;
    std::vector<SpillSeries> all(spills_.begin(), spills_.end());
    if (acc_.is_stochastic()) {
      all.insert(all.end(), {{acc_, count, 1, 0, 1}, {acc_, count - 1, 2, 1, count}});
      others = 0;
    }
    const auto error_within = [&](const Partials& sizes, double surprise) {
      Mag certain = others;
      Mag squares;
      Mag worst;
      for (const SpillSeries& series : all) {
        const auto [sum, of_squares] = series.errors(count, sizes);
        (series.rounding.is_stochastic() ? worst : certain) += sum;
        squares += series.rounding.is_stochastic() ? of_squares : 0;
      }
      return certain + likely_sum(squares, worst, surprise);
    };
    // The same bound holds for the errors under each rounding, which share the probability. Up to the first partial
    // sum that errs by more than a guess, all are within that guess of their exact values. If the bound for such sizes
    // is within the guess, there is no first.
    double roundings = 1;
    for (const SpillSeries& series : all) roundings += static_cast<double>(series.count * series.copies);
    const double shared_surprise = plan_.surprise + std::log(roundings) + 1e-6;
    const Mag plain = error_within(partials, plan_.surprise);
    for (Mag guess; guess < plain;) {
      const Mag error = error_within({largest_term_, start_ + guess, reach() + guess}, shared_surprise);
      if (error <= guess) return error;
      guess = error * 1.125;
    }
    return plain;
  }

  // The sum of magnitudes is the sum's own only for terms of one sign.
  Outcome rounded(const Enclosure& exact) const {
    const Partials sizes = partials();
    Drift drift = then(of_terms_, error_of_additions(sizes));
    if (on_tensor_cores()) drift = then(drift, error_of_tensor_cores(sizes));
    if (summation_.fp8_unit) drift = then(drift, error_of_fp8_unit());
    const Mag likely = plan_.surprise > 0 ? likely_error(sizes, drift.absolute) : kUnbounded;
    if (!spills_.empty()) drift = then(drift, error_of_spills(sizes));
    drift.absolute = min(drift.absolute, likely);
    if (has_start() || !terms_.have_one_sign()) drift = Drift::of(drift.absolute);
    const Enclosure near = widened(exact, drift);
    const Outcome outcome = {between(near.lo, near.hi, terms_.quantum, exact.specials), drift};
    if (has_start()) return outcome;
    return limited(outcome, terms_.negative == 0 ? 0 : -sizes.most.value, terms_.positive == 0 ? 0 : sizes.most.value);
  }

  // The infinities that the terms or partial sums may reach in a type.
  int overflows_in(Scalar type) const {
    const double limit_of_terms = summation_.rounds_terms ? format_of(Scalar::F32).highest : kInfinity;
    const auto overflows = [&](Mag total) {
      return all_rounded(total) * growth_ > format_of(type).highest || min(total, terms_.largest) > limit_of_terms;
    };
    return (overflows(terms_.positive) ? kPlusInfinity : 0) | (overflows(terms_.negative) ? kMinusInfinity : 0);
  }

  Outcome with_overflow(const Outcome& outcome) const {
    const bool has_infinity = format_of(acc_.type).has_infinity;
    if (outcome.allowed.specials != kNoSpecial && (acc_.saturate || !has_infinity)) return unrestricted();
    if (!spills_.empty() && (spills_.overflow(all_rounded(reach()) * growth_, largest_term_, plan_.overflows) ||
                             (outcome.allowed.specials != kNoSpecial && !spills_.keep_infinities())))
      return unrestricted();
    const int overflows = overflows_in(acc_.type);
    if (overflows == kNoSpecial) return outcome;
    if (acc_.saturate || acc_.mode == Mode::TowardZero) {
      // It stays finite, unless the f32 arithmetic on the way does not.
      return overflows_in(Scalar::F32) != kNoSpecial ? unrestricted() : stopped(outcome.allowed.specials);
    }
    if (!plan_.overflows) return outcome;
    if (!has_infinity) return unrestricted();
    int specials = outcome.allowed.specials | overflows;
    if ((specials & kPlusInfinity) != 0 && (specials & kMinusInfinity) != 0) specials |= kNotANumber;
    if (acc_.mode == Mode::Stochastic) return stopped(specials);
    return {with_specials(outcome.allowed, specials), Drift::of(kUnbounded)};
  }

  // A sum that stops at the largest value may end anywhere that a partial sum can be.
  Outcome stopped(int specials) const {
    const auto reach = [&](Mag total) { return (all_rounded(total) * growth_ + start_).value; };
    return {between(-reach(terms_.negative), reach(terms_.positive), kNoQuantum, specials), Drift::of(kUnbounded)};
  }

  const Summation& summation_;
  const Rounding& acc_;
  const Spills& spills_;
  const Plan& plan_;
  Terms terms_;       // With the starting value.
  Mag largest_term_;  // Without it.
  Mag start_;
  int64_t depth_ = 0;
  Drift of_terms_;
  bool exact_ = true;
  Mag growth_ = 1;
  Mag lost_in_spills_;  // To underflow.
};

// Integer sums wrap, which gives the same result in every order. Saturating ones do not.
Outcome integer_sum(const Enclosure& exact, const Terms& terms, const Rounding& acc, const Step& step) {
  const Format& format = format_of(acc.type);
  if (acc.saturate && (terms.positive > format.highest || terms.negative > -format.lowest)) {
    return or_skipped(wrapped(anything(), acc.type), exact);
  }
  return acc.type == step.node.type ? integer_result(exact, step) : or_skipped(wrapped(exact, acc.type), exact);
}

}  // namespace

void Terms::add(const Enclosure& x, int64_t copies) {
  if (tpcheck::magnitude(x) == 0) return;
  const auto times = static_cast<double>(copies);
  count += copies;
  largest = max(largest, tpcheck::magnitude(x));
  positive += Mag(std::max(x.hi, 0.0)) * times;
  negative += Mag(std::max(-x.lo, 0.0)) * times;
  magnitude += Mag(tpcheck::magnitude(x)) * times;
  quantum = std::min<int>(quantum, x.quantum);
}

Summation summation_of(const op::Accumulation& accumulation, int64_t length) {
  const int64_t depth = accumulation.order == Order::Pairwise ? ceil_log2(length) : length - 1;
  return {.acc = accumulation.acc, .order = accumulation.order, .length = length, .depth = depth};
}

// Along any other axis the order is the same, or pairwise, and no tree is shallower than that.
Summation row_summation(const op::Accumulation& accumulation, Extent length, const Plan& plan) {
  Summation summation = summation_of(accumulation, length.hi);
  if (plan.any_kernel()) {
    summation.spills = declared_spills(accumulation, length.hi);
    return summation;
  }
  summation.depth = 0;
  for (const SumOrder& order : row_orders(plan, accumulation, length))
    summation.depth = std::max(summation.depth, order.depth());
  return summation;
}

// The shortest instructions are mma.m16n8k8 for f16 and bf16, and mma.m16n8k4 for tf32, which also holds a mix. A
// user's kernel may also know that a wider operand, such as a masked one, has few bits.
int tensor_core_block(const op::Accumulation& accumulation, const Step& step, int left, int right) {
  const auto fits = [&](int operand) {
    const int of_type = format_of(step.operand_node(operand).type).precision;
    const int bits = step.plan.any_kernel() ? std::min(of_type, step.operand_facts(operand).bits) : of_type;
    return bits <= format_of(Scalar::TF32).precision;
  };
  if (step.plan.rdu || accumulation.order != Order::Any || accumulation.acc.type == Scalar::F64 || !fits(left) ||
      !fits(right))
    return 0;
  const auto is = [&](Scalar type) {
    return step.operand_node(left).type == type || step.operand_node(right).type == type;
  };
  return is(Scalar::TF32) || (is(Scalar::F16) && is(Scalar::BF16)) ? 4 : 8;
}

bool has_long_integers(const Step& step) {
  for (int operand = 0; operand < std::ssize(step.operands); ++operand) {
    if (step.operand_node(operand).type == Scalar::I64 &&
        magnitude(hull_of(step.operands[operand].computed.cells())) > 0x1p53)
      return true;
  }
  return false;
}

double least_normal_factor(Scalar type) {
  return type == Scalar::BF16 || type == Scalar::TF32 ? kLeastNormal : 0x1p-14;
}

Mag hidden_size(int quantum, Scalar type, Mag other) {
  const double least_normal = least_normal_factor(type);
  return quantum < exponent_of(least_normal) ? max(other, 0x1p-14) * least_normal : 0;
}

Outcome summed(const Enclosure& exact, const Terms& terms, const Summation& summation, const Step& step,
               const Enclosure& start) {
  if (!is_float(summation.acc.type)) return integer_sum(exact, terms, summation.acc, step);
  return FloatSum(terms, start, summation, step.plan).outcome(exact);
}

bool is_plain(const Summation& summation, const Plan& plan) {
  return summation.acc == Rounding{} && summation.order != Order::Pairwise && summation.rounds_terms &&
         summation.spills.empty() && !summation.fp8_unit && plan.surprise == 0 &&
         kHalfUlp * static_cast<double>(summation.length + 1) <= kMostLinearGrowth;
}

// Each term is rounded once, and once more by each addition above it. Zeros keep their places in the tree.
Mag log_error_of_sum(int64_t count, const Summation& summation) {
  Mag error = compounded(unit_roundoff(summation.acc)) * static_cast<double>(std::min(count, summation.depth + 1));
  for (const SpillSeries& series : summation.spills)
    error += compounded(unit_roundoff(series.rounding)) * static_cast<double>(std::min(count, series.depth));
  return error;
}

Mag growth_of_sum(int64_t count, const Summation& summation) {
  return growth_of(count, std::min(count, summation.depth + 1), summation.acc) * summation.spills.growth(count);
}

std::vector<Enclosure> sequential_sums(std::span<const Enclosure> terms, const Summation& summation, const Plan& plan) {
  const Rounding& acc = summation.acc;
  const auto in_f32 = [&](const Enclosure& x) { return in_f32_or_better(x, plan).allowed; };
  const auto accumulated = [&](const Enclosure& x) {
    const Enclosure narrow = acc.type == Scalar::F64 ? x : in_f32(x);
    return acc == Rounding{} ? narrow : hull(narrow, rounded(narrow, acc, plan).allowed);
  };
  std::vector<Enclosure> sums;
  sums.reserve(terms.size());
  for (const Enclosure& term : terms) {
    const Enclosure next = accumulated(summation.rounds_terms && acc.type == Scalar::F64 ? in_f32(term) : term);
    sums.push_back(sums.empty() ? next : accumulated(sums.back() + next));
  }
  return sums;
}

bool is_worth_following(const Summation& summation, const Step& step, int64_t total_terms) {
  constexpr int64_t kMostTerms = 1 << 21;
  return summation.order == Order::Sequential && is_float(summation.acc.type) && !step.operands[0].tracks_error() &&
         summation.spills.empty() && !summation.fp8_unit && total_terms <= kMostTerms;
}

}  // namespace tpcheck::rules
