// The rule of summation.cpp in vectors, for an f32 accumulator that rounds to nearest, far from overflow. Each function
// has the name of the one that it follows there, where the derivations are.
#if defined(TPCHECK_SUMMATION_LANES_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TPCHECK_SUMMATION_LANES_H
#undef TPCHECK_SUMMATION_LANES_H
#else
#define TPCHECK_SUMMATION_LANES_H
#endif

#include "checkers/rules/bound_lanes.h"
#include "checkers/rules/summation.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::HWY_NAMESPACE {

struct LaneTerms {
  Reals count, largest, positive, negative, magnitude, quantum, hidden;
};

struct LaneDrift {
  Reals absolute, floor, relative;

  HWY_INLINE Reals at(Reals size) const { return min(absolute, floor + relative * size); }
};

HWY_INLINE LaneDrift then(const LaneDrift& first, const LaneDrift& second) {
  return {first.absolute + second.absolute, first.floor + second.floor + second.relative * first.floor,
          first.relative + second.relative + second.relative * first.relative};
}

HWY_INLINE Truths f32_holds(Reals quantum, Reals size) {
  return (size == 0) | ((quantum >= -149) & (size <= power_of_two(quantum + 24)));
}

// `reach` is the share of the spacing that a rounding may lose.
HWY_INLINE Reals f32_rounding_error(Reals size, double reach) {
  const Reals here = spacing(format_of(Scalar::F32), size) * reach;
  return choose(size < 2 * kLeastNormal, min(here, size), max(min(here, size - binade(size)), here * 0.5));
}

HWY_INLINE Reals hidden_size(Reals quantum, double least_normal, Reals other) {
  return only(quantum < tpcheck::exponent_of(least_normal), max(other, 0x1p-14) * least_normal);
}

class LaneSum {
 public:
  // For sums that rules::is_plain accepts. Where there is a `start`, it is finite.
  HWY_INLINE LaneSum(const LaneTerms& terms, const Cells* start, const rules::Summation& summation, const Plan& plan)
      : terms_(terms), largest_term_(terms.largest), start_(start != nullptr ? magnitude(*start) : 0) {
    const Reals starts = only(start_ > 0, 1);
    if (start != nullptr) {
      terms_ = {terms.count + starts,
                max(terms.largest, start_),
                terms.positive + max(start->hi, 0),
                terms.negative + max(-start->lo, 0),
                terms.magnitude + start_,
                choose(start_ > 0, min(terms.quantum, start->quantum), terms.quantum),
                terms.hidden};
    }
    const Reals depth = max(min(terms_.count - 1, starts + static_cast<double>(summation.depth)), 0);
    const Truths flushes =
        (terms_.quantum < -126) & all_lanes(plan.fast() || (summation.order == op::Order::Any && plan.any_kernel()));
    of_terms_ = error_of_terms(summation.term_bits);
    is_exact_ = (terms_.count == 0) |
                ((of_terms_.absolute == 0) & !flushes & f32_holds(terms_.quantum, reach()) &
                 (f32_holds(terms_.quantum, terms_.hidden) | all_lanes(summation.tensor_core_block == 0)));
    growth_ = 1 + depth * (kHalfUlp * 1.01);
    find_partials();
    drift_ = then(of_terms_, error_of_additions(depth, flushes));
    if (summation.tensor_core_block > 0) drift_ = then(drift_, error_of_tensor_cores(summation));
  }

  // `any_tree_error` counts no subnormal steps here.
  HWY_INLINE Truths is_covered() const { return (is_exact_ | (most_ > 0x1p-100)) & (terms_.magnitude < 0x1p100); }
  HWY_INLINE Reals error() const { return only(!is_exact_, drift_.absolute * kRoundedBounds); }

  HWY_INLINE Cells allowed(const Cells& exact) const {
    const Truths is_relative = (start_ == 0) & (min(terms_.positive, terms_.negative) == 0);
    const Cells near =
        widened(exact, drift_.absolute, choose(is_relative, drift_.floor, drift_.absolute), drift_.relative);
    const auto limit = [&](Reals total) {
      return choose(start_ > 0, kInfinity, only(total > 0, most_ * (1 + 0x1p-48)));
    };
    const Cells sum = limited(near, -limit(terms_.negative), limit(terms_.positive));
    return between(choose(is_exact_, exact.lo, sum.lo), choose(is_exact_, exact.hi, sum.hi),
                   choose(is_exact_, exact.quantum, terms_.quantum));
  }

 private:
  HWY_INLINE Reals reach() const { return max(terms_.positive, terms_.negative); }
  HWY_INLINE Reals all_rounded(Reals total) const { return only(total > 0, total + of_terms_.at(total)); }

  HWY_INLINE Reals once_rounded(Reals size) const {
    return choose(of_terms_.absolute == 0, size, multiple_above(size, spacing(format_of(Scalar::F32), size)));
  }

  HWY_INLINE LaneDrift error_of_terms(int bits) const {
    const Truths rounds = !f32_holds(terms_.quantum, terms_.largest);
    const Reals floor = only(rounds & (terms_.quantum < -149), terms_.count * 0x1p-150);
    if (bits <= format_of(Scalar::F32).precision) return {floor, floor, 0};
    const Reals absolute =
        min(floor + kHalfUlp * terms_.magnitude, f32_rounding_error(terms_.largest, 0.5) * terms_.count);
    return {only(rounds, absolute), floor, only(rounds, kHalfUlp)};
  }

  HWY_INLINE void find_partials() {
    const Reals largest = once_rounded(largest_term_);
    const Reals step = max(binade(largest) * binade(terms_.count * 2 - 1) * kUlp, 0x1p-149);
    each_ = min(largest * growth_, choose(start_ > 0, kInfinity, multiple_above(largest, step)));
    offset_ = once_rounded(start_) * growth_;
    most_ = min(all_rounded(reach()) * growth_, each_ * terms_.count + offset_);
  }

  // All additions count as the largest, less what those in each of a few lower binades save. Further down, less than a
  // thousandth is left to save.
  HWY_INLINE Reals any_tree_error(Reals count, double reach) const {
    constexpr int kBinades = 6;
    const Reals worst = f32_rounding_error(most_, reach);
    const Truths is_gradual = most_ * 16 > each_ * (count - 1);
    if (!any(is_gradual)) return worst * (count - 1);
    const Reals per_size = (1 + 0x1p-50) / max(each_, 0x1p-900);
    Reals ceiling = binade(most_);
    Reals above = worst;
    Reals saved = 0;
    for (int lower = 0; lower < kBinades; ++lower) {
      const Reals here = ceiling * (reach * kHalfUlp);
      saved = saved + (above - here) * (min(max(floor((ceiling - offset_) * per_size), 1), count) - 1);
      above = here;
      ceiling = ceiling * 0.5;
    }
    return worst * (count - 1) - only(is_gradual, saved);
  }

  HWY_INLINE LaneDrift error_of_additions(Reals depth, Truths flushes) const {
    const Reals relative = kHalfUlp * depth * growth_;
    const Reals flushed = only(flushes, terms_.count * (2 * kLeastNormal));
    return {min(any_tree_error(terms_.count, 0.5), relative * all_rounded(terms_.magnitude)) + flushed, flushed,
            relative};
  }

  HWY_INLINE LaneDrift error_of_tensor_cores(const rules::Summation& summation) const {
    const int64_t most_instructions = summation.length / summation.tensor_core_block + 2;
    const Reals instructions = min(terms_.count - 1, static_cast<double>(most_instructions));
    const Reals worst = f32_rounding_error(most_, 1);
    const Reals in_order =
        any_tree_error(static_cast<double>(summation.length), 1) * (1.0 / summation.tensor_core_block);
    const Reals floor = terms_.count * (terms_.hidden * kHalfUlp + only(terms_.quantum < -149, 0x1p-148));
    return {min(worst * instructions, in_order + worst * 4) + floor, floor, growth_ * kUlp * instructions};
  }

  LaneTerms terms_;
  Reals largest_term_, start_, growth_, each_, offset_, most_;
  LaneDrift of_terms_, drift_;
  Truths is_exact_;
};

}  // namespace tpcheck::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
