// The losses of single steps, and sums of terms that each have a range of their own.
#include "checkers/rules/order_error.h"

#include "checkers/rules/rounding.h"

namespace tpcheck::rules {
namespace {

using Lane = SumOrder::Lane;
using Mode = Rounding::Mode;

// The most that a multiple of 2^quantum loses when it is cut to a multiple of 2^step.
Mag cut(int step, int quantum) {
  if (quantum >= step) return 0;
  return quantum < step - 50 ? power_of_two(step) : power_of_two(step) - power_of_two(quantum);
}

// Follows the ends of each partial sum, since rounding is monotone.
class RangeAdder {
 public:
  struct Sum {
    double lo = 0;
    double hi = 0;
    int quantum = kZeroQuantum;
    Mag error;

    double size() const { return std::max(-lo, hi); }
  };

  RangeAdder(const OrderedSum& sum, std::span<const OrderedTerm> terms) : sum_(sum), terms_(terms) {}

  Sum lane(int64_t lane) const {
    if (sum_.order.lane == Lane::TensorCores) return on_tensor_cores();
    Sum total;
    for (int64_t i = 0, count = sum_.order.terms_in(lane); i < count; ++i) {
      const Enclosure& x = terms_[sum_.order.term(lane, i)].value;
      total = added(total, {x.lo, x.hi, x.quantum}, magnitude(x));
    }
    return total;
  }

  // As if it might be rounded first, which only adds to the bound.
  Sum term(int64_t index) const {
    const Enclosure& x = terms_[index].value;
    const Sum rounded = added({}, {x.lo, x.hi, x.quantum}, magnitude(x));
    return {std::min(x.lo, rounded.lo), std::max(x.hi, rounded.hi), x.quantum, rounded.error};
  }

  Sum join(const Sum& a, const Sum& b) const { return added(a, b, std::min(a.size(), b.size())); }

  Sum in_turn(int64_t count, const auto& sum_of) const {
    Sum total = sum_of(0);
    for (int64_t lane = 1; lane < count; ++lane) total = join(total, sum_of(lane));
    return total;
  }

 private:
  double rounded(double end, Direction outward) const {
    return round_unbounded(end, sum_.acc.type, direction_at_end(sum_.acc, outward));
  }

  Sum added(const Sum& a, const Sum& b, Mag addend) const {
    const double lo = sum_ends(a.lo, b.lo).down;
    const double hi = sum_ends(a.hi, b.hi).up;
    const int quantum = std::min(a.quantum, b.quantum);
    const Mag own = error_of_addition(sum_.acc, min(std::max(-lo, hi), sum_.most), quantum, addend);
    return {rounded(lo, Direction::Down), rounded(hi, Direction::Up), quantum, a.error + b.error + own};
  }

  // Cutting moves each term toward zero, by no more than the block loses in all.
  Sum on_tensor_cores() const {
    const TensorCore unit = sum_.order.unit(sum_.generation);
    Sum total;
    for (size_t first = 0; first < terms_.size(); first += unit.block) {
      const auto block = terms_.subspan(first, std::min<size_t>(unit.block, terms_.size() - first));
      Sum exact = total;
      Mag above = std::max(total.hi, 0.0);
      Mag below = std::max(-total.lo, 0.0);
      for (const OrderedTerm& term : block) {
        exact.lo = sum_ends(exact.lo, term.value.lo).down;
        exact.hi = sum_ends(exact.hi, term.value.hi).up;
        exact.quantum = std::min<int>(exact.quantum, term.value.quantum);
        above += std::max(term.value.hi, 0.0);
        below += std::max(-term.value.lo, 0.0);
      }
      const Mag loss =
          loss_of_block(unit, min(total.size(), sum_.most), min(max(above, below), sum_.most), exact.quantum, block);
      total = {std::max(sum_ends(exact.lo, -loss.value).down, -below.value),
               std::min(sum_ends(exact.hi, loss.value).up, above.value), exact.quantum, total.error + loss};
    }
    return total;
  }

  const OrderedSum& sum_;
  std::span<const OrderedTerm> terms_;
};

}  // namespace

// To nearest, the accumulator's value is one of the candidates, so the result is no further than that from the sum.
Mag error_of_addition(const Rounding& acc, Mag size, int quantum, Mag addend) {
  if (addend == 0 || holds(acc.type, quantum, size)) return 0;
  const Mag error = rounding_error(size, acc);
  return acc.mode == Mode::Nearest ? min(error, addend) : error;
}

// Each term and the sum so far are cut to a grid g = 2^(E - F), and their total to a multiple of its ulp. That total is
// on the grid, so the last cut and that of any one term lose less than max(g, ulp) together. Where E is the exponent of
// the sum so far, that sum is on the grid too. Otherwise E is a term's, or its floor.
Mag loss_of_block(const TensorCore& unit, Mag before, Mag after, int quantum, std::span<const OrderedTerm> terms,
                  int64_t copies) {
  int of_terms = unit.least_exponent;
  Mag largest;
  for (const OrderedTerm& term : terms) {
    if (magnitude(term.value) > 0) of_terms = std::max(of_terms, term.exponent);
    largest = max(largest, magnitude(term.value));
  }
  if (largest == 0) return 0;
  // A total at the start of a binade is not cut.
  const int ulp = spacing_exponent(Scalar::F32, next_down(after.value));
  const auto with_exponent = [&](int exponent) {
    const int grid = exponent - unit.fraction_bits;
    Mag loss = cut(std::max(grid, ulp), quantum);
    bool is_counted = true;
    for (const OrderedTerm& term : terms) {
      const Mag size = magnitude(term.value);
      const bool is_the_one = size == largest && std::exchange(is_counted, false);
      loss += min(size, cut(grid, term.value.quantum)) * static_cast<double>(is_the_one ? copies - 1 : copies);
    }
    return loss;
  };
  const int of_sum = std::max(exponent_of(before.value), format_of(Scalar::F32).min_exponent);
  const int fine_grid = of_terms - unit.fraction_bits;
  const Mag led_by_sum = before > 0 && of_sum > of_terms ? with_exponent(of_sum) : 0;
  // Far into a sum, a glance shows that the other case loses less.
  const auto count = static_cast<double>(std::ssize(terms) * copies);
  if (cut(std::max(fine_grid, ulp), quantum) + Mag(power_of_two(fine_grid)) * count <= led_by_sum) return led_by_sum;
  return max(led_by_sum, with_exponent(of_terms) + min(before, cut(fine_grid, quantum)));
}

Mag error_in_order(const OrderedSum& sum, std::span<const OrderedTerm> terms) {
  RangeAdder adder(sum, terms);
  return OrderWalk(sum.order, adder, false).total().error;
}

}  // namespace tpcheck::rules
