// Below, the values lie in [lo, hi], of width R and largest magnitude V. Two facts take errors of the logits to
// outputs.
//
// If each logit moves by at most d, the odds (x - lo) / (hi - x) = sum p (v - lo) / sum p (hi - v) of the output x
// change by at most e^2d. So x moves by at most R tanh(d / 2), and by at most (e^2d - 1) (hi - x) (x - lo) / R.
//
// If each moves by at most s times its gap below the largest, x moves at the rate Cov(move, v) <= s E(gap |v - x|).
// That is largest with each value at an end, and a gap is at most -log p. So with the weights w and 1 - w on the two
// ends, and t = w (1 - w) <= 1 / 4, it is at most s R t log(n^2 / 4t) <= s R log(n) / 2 for n keys.
#include "checkers/rules/attention_ranges.h"

#include "checkers/rules/accuracy.h"
#include "checkers/rules/attention_order.h"
#include "checkers/rules/rounding.h"
#include "checkers/rules/row_norms.h"
#include "checkers/rules/softmax.h"
#include "checkers/rules/summation.h"
#include "core/arithmetic.h"
#include "reference/attention.h"

namespace tpcheck::rules {
namespace {

using namespace reference;

Enclosure all_of(const Step& step, int operand) { return hull_of(step.operands[operand].computed.cells()); }
int64_t key_count(const Step& step) { return step.operands[kKeys].computed.extents().rbegin()[1].hi; }
Mag log_of(int64_t count) { return Mag(std::log(static_cast<double>(count))) * kLibraryMargin; }
Mag width_of(const Enclosure& x) { return sum_ends(x.hi, -x.lo).up; }

// What a mask may add to the scores of visible keys.
Enclosure biases_of(const Step& step) {
  if (step.operands.size() <= kMask || has_bool_mask(step.plan.program, step.node)) return point(0);
  const Enclosure all = all_of(step, kMask);
  return has_reals(all) ? with_specials(all, all.specials & ~kMinusInfinity) : all;
}

bool is_modest(const Enclosure& x) { return is_finite(x) && magnitude(x) < 0x1p32; }
bool is_power_of_two(const Enclosure& x) { return x.lo == x.hi && magnitude(x) == power_of_two(exponent_of(x.lo)); }

class OnlineKernel {
 public:
  OnlineKernel(const op::Attention& operation, const Step& step, const AttentionOrder& order)
      : step_(step),
        unit_(order.unit),
        splits_(order.splits),
        probabilities_(operation.probabilities),
        queries_(all_of(step, kQueries)),
        keys_(all_of(step, kKeys)),
        values_(all_of(step, kValues)),
        biases_(biases_of(step)),
        products_(queries_ * keys_),
        depth_(step.operands[kQueries].computed.extents().back().hi),
        count_(key_count(step)),
        chain_(count_parts(count_, kBlockKeys * splits_)) {
    const int axis = static_cast<int>(step.extents.size()) - 1;
    size_ = min(
        Mag(magnitude(products_)) * static_cast<double>(depth_),
        computed_norms(step.operands[kQueries]).along(axis).two * computed_norms(step.operands[kKeys]).along(axis).two);
  }

  // The logits' errors move the output most in the middle of the values, and the divisor's at their ends. With
  // x = middle + t R / 2, the two add up to a (1 - t^2) + b |t| and a constant.
  Mag error() const {
    const Mag largest = magnitude(values_);
    const Mag width = width_of(values_);
    const Mag of_weights = logit_error() + kExpError + of_rescalings() * 0.5;
    const Mag of_gaps = width * 0.5 * gap_error();
    const Mag of_rounding = probability_error() * growth_of_weights() * largest;

    // Rescaling changes no ratio, and one running sum is at most its terms of one sign, which is (V + |x|) / 2.
    const Mag of_chain = compounded(Mag(kHalfUlp) * static_cast<double>(merges())) * (1 + block_error());
    const Mag of_divisor = compounded(Mag(kHalfUlp) * static_cast<double>(merges() + (unit_ ? 9 : 5)) + kUlp);
    const Mag growth = 1 + of_divisor;
    const double of_output = splits_ == 1 ? 0.5 : 0;
    const Mag slope = of_chain * of_output * growth + of_divisor;
    const Mag of_sum = block_error() * (max(largest, hidden_value()) * (1 + hidden_probabilities()) + of_rounding) +
                       of_chain * (largest * (1 - of_output) + of_rounding);
    const Mag of_underflow = Mag(kLeastNormal) * static_cast<double>(count_) * 8 * (1 + largest);
    const Mag constant = of_gaps * (1 + slope) + (of_rounding + of_sum + of_underflow) * growth;

    const Mag apart = width * share_moved_by(of_weights) + slope * largest;
    const Mag a = expm1(of_weights * 2) * width * 0.25;
    const Mag b = slope * width * 0.5;
    const Mag middle = Mag(magnitude(point(values_.lo) + point(values_.hi))) * 0.5;
    const Mag together = slope * middle + (b >= a * 2 ? b : a + b * b * 0.25 / a.value);
    return constant + min(apart, together);
  }

  // Of any q . k, where only this share of a tensor core's last truncation counts.
  Mag dot_error(double of_last) const { return unit_ ? tensor_core_error(of_last) : sequential_error(); }

 private:
  // The roundings that a block's sum passes through on its way to the total.
  int64_t merges() const { return chain_ - 1 + (splits_ > 1 ? splits_ : 0); }

  // Between two keys. Each merge multiplies one side by an exponential; in two splits, the sides err apart.
  Mag of_rescalings() const {
    return compounded(kExpError) * static_cast<double>(splits_ > 1 ? 2 * chain_ : chain_ - 1);
  }

  // A gap is rounded, and multiplied by a rounded log2(e). The gaps that rescale a key add up to its own. The last u is
  // the smooth part of a truncation.
  static Mag gap_slope() { return compounded(Mag(kHalfUlp) * 4); }

  // By which the weights may differ from the softmax of the computed logits.
  Mag growth_of_weights() const {
    return 1 + expm1((gap_slope() * kWidestGap + of_rescalings() + kExpError + smooth_excess()) * 2);
  }

  Mag gap_error() const { return gap_slope() * log_of(count_) * growth_of_weights(); }

  // A gap between scores exceeds that between logits by the width of the biases, and by the roundings of both.
  Mag smooth_excess() const { return unit_ ? (width_of(biases_) + largest_logit() * (2 * kUlp)) * kHalfUlp : 0; }

  Mag scale() const { return magnitude(step_.operands[kScale].computed[0]); }
  Mag largest_logit() const { return (size_ + dot_error(1)) * scale() + magnitude(biases_); }

  // One FMA scales the dot product and adds the bias. A tensor core's last truncation moves every large score toward
  // zero by 0 to 1 ulp: that is half an ulp either way, and a smooth function of the score with a slope of u, which
  // `gap_slope` counts.
  Mag logit_error() const {
    const bool is_exact = magnitude(biases_) == 0 && is_power_of_two(all_of(step_, kScale));
    return dot_error(0.5) * scale() + (is_exact ? 0 : rounding_error(largest_logit(), {})) + smooth_excess() +
           kLeastNormal;
  }

  Mag partial_size(int64_t terms) const { return min(size_, Mag(magnitude(products_)) * static_cast<double>(terms)); }

  Mag sequential_error() const {
    Summation summation = summation_of({.order = op::Order::Sequential}, depth_);
    summation.term_bits = step_.operand_facts(kQueries).bits + step_.operand_facts(kKeys).bits;
    summation.rounds_terms = true;
    const Terms terms = {depth_, partial_size(1), size_, size_, size_, products_.quantum};
    return size_ == 0 ? 0 : summed(between(-size_.value, size_.value), terms, summation, step_).drift.absolute;
  }

  // In each block of products, all terms but the one of the largest exponent lose less than a step, and then the sum is
  // truncated. Nothing grows.
  Mag tensor_core_error(double of_last) const {
    const auto exponent = [&](const Enclosure& x) {
      return std::max(exponent_of(magnitude(x)), format_of(unit_->a).min_exponent);
    };
    const int of_products = std::max(exponent(queries_) + exponent(keys_), unit_->least_exponent);
    Mag error;
    for (int64_t done = 0; done < depth_; done += unit_->block) {
      const int64_t terms = std::min<int64_t>(unit_->block, depth_ - done);
      const int step = std::max(of_products, exponent_of(partial_size(done).value)) - unit_->fraction_bits;
      if (products_.quantum < step)
        error += Mag(power_of_two(step)) * static_cast<double>(done == 0 ? terms - 1 : terms);
      const Mag sum = partial_size(done + terms);
      const Mag truncation = holds(Scalar::F32, products_.quantum, sum) ? 0 : rounding_error(sum, kTensorCoreRounding);
      error += truncation * (done + terms == depth_ ? of_last : 1) + kLeastNormal;
    }
    return error;
  }

  bool rounds_probabilities() const { return probabilities_.type != Scalar::F32; }

  // As a share of the divisor, which adds the unrounded ones. The largest is exactly 1, and any other p errs by at most
  // its type's u min(p, 1/2), or by underflow. The share is therefore largest where all are 1/2, or all are tiny. Two
  // f16 terms hold 22 bits of p 2^14, and three bf16 terms all of p.
  Mag probability_error() const {
    const auto others = static_cast<double>(count_ - 1);
    if (!rounds_probabilities()) return unit_ && unit_->a == Scalar::F16 ? 0x1p-22 + Mag(0x1p-39) * others : 0;
    const Mag underflow = underflow_error(probabilities_) * others;
    return max(underflow, (unit_roundoff(probabilities_) * others + underflow * 2) / (others + 2));
  }

  // Of one block of keys, relative to the magnitudes of its terms. The lesser terms of a split probability are 2^-8 of
  // the first, or less.
  Mag block_error() const {
    const int64_t terms = std::min(count_, kBlockKeys);
    if (!unit_) return compounded(Mag(kHalfUlp) * static_cast<double>(terms));
    const Mag of_block = Mag(power_of_two(-unit_->fraction_bits)) * (unit_->block + 1) + kUlp;
    const int64_t blocks = count_parts(terms, unit_->block);
    return of_block * static_cast<double>(blocks) * (1 + 0x1p-5);
  }

  // A tensor core aligns a subnormal factor as if it were the least normal number.
  Mag hidden_value() const { return unit_ ? least_normal_factor(unit_->a) : 0; }
  Mag hidden_probabilities() const {
    const Mag in_each_block = hidden_value() * (rounds_probabilities() ? 1 : 0x1p-13);
    return in_each_block * static_cast<double>(chain_) * growth_of_weights();
  }

  const Step& step_;
  std::optional<TensorCore> unit_;
  int64_t splits_;
  Rounding probabilities_;
  Enclosure queries_;
  Enclosure keys_;
  Enclosure values_;
  Enclosure biases_;
  Enclosure products_;
  int64_t depth_;
  int64_t count_;
  int64_t chain_;  // The blocks in one running sum.
  Mag size_;       // Of the products of one score, together.
};

// The most that `error` gives for a kernel that the step may get.
template <class Error>
Mag over_kernels(const Step& step, const Error& error) {
  if (step.plan.any_kernel()) return kUnbounded;
  for (const int operand : {kQueries, kKeys, kValues, kScale}) {
    if (!is_modest(all_of(step, operand))) return kUnbounded;
  }
  const std::vector<AttentionOrder> orders = attention_orders(step.plan, step.node, step.scope);
  Mag most = orders.empty() ? kUnbounded : 0;
  for (const AttentionOrder& order : orders)
    most = max(most, error(OnlineKernel(std::get<op::Attention>(step.node.operation), step, order)));
  return most;
}

}  // namespace

// One key has the probability 1, and nothing is added to its value.
Mag built_in_attention_error(const Step& step) {
  if (!is_modest(biases_of(step))) return kUnbounded;
  return over_kernels(step, [&](const OnlineKernel& kernel) { return key_count(step) == 1 ? 0 : kernel.error(); });
}

Mag built_in_score_error(const Step& step) {
  return over_kernels(step, [](const OnlineKernel& kernel) { return kernel.dot_error(1); });
}

Mag share_moved_by(Mag error) { return min(Mag(std::tanh((error * 0.5).value)) * kLibraryMargin, 1); }

// Changing log |scale| moves each logit in proportion to its score, and so, but for a common shift, to that score's gap
// below the score of the largest logit. That is within the biases' width of the logit's own gap.
Mag share_moved_by_scale(const Step& step) {
  const Bound& scale = step.operands[kScale];
  const Enclosure biases = biases_of(step);
  if (!is_finite(biases) || !is_finite(scale.ideal[0])) return kUnbounded;
  return compounded(scale.drift[0].absolute / mignitude(scale.ideal[0])) *
         (log_of(key_count(step)) + width_of(biases)) * 0.5;
}

}  // namespace tpcheck::rules
