// Sums of terms that share one range, in time that grows with the logarithm of their number.
#include <map>
#include <tuple>

#include "checkers/rules/order_error.h"
#include "checkers/rules/rounding.h"

namespace tpcheck::rules {
namespace {

using Lane = SumOrder::Lane;
using Mode = Rounding::Mode;

// Results are told apart in this many binades from the top, and in this many sizes.
constexpr int kBinades = 3;
constexpr int kSizes = 24;

// The computed values of a partial sum that are multiples of 2^quantum of at most this size, and err by no more.
struct Outlook {
  Mag size;
  int quantum = kZeroQuantum;
  Mag error;
};

// Every computed value is in one of them.
using Outlooks = std::vector<Outlook>;

Outlook hull(const Outlook& a, const Outlook& b) {
  return {max(a.size, b.size), std::min(a.quantum, b.quantum), max(a.error, b.error)};
}

Outlook hull(const Outlooks& all) {
  Outlook whole;
  for (const Outlook& one : all) whole = hull(whole, one);
  return whole;
}

// The binade of the values just below a size. The size itself may start the next, but then no rounding changes it.
int top_binade(Mag size) { return exponent_of(next_down(size.value)); }

// Merges those of one quantum and nearly one size, and drops those that lie within another.
Outlooks pruned(const Outlooks& all) {
  const Outlook whole = hull(all);
  if (whole.size == 0) return {whole};
  const int top = top_binade(whole.size);
  std::map<std::tuple<int, int, int>, Outlook> merged;  // The largest and finest first.
  for (const Outlook& one : all) {
    const auto share = static_cast<int>(std::ceil(one.size.value / whole.size.value * kSizes));
    Outlook& same = merged[{std::min(top - top_binade(one.size), kBinades), -share, one.quantum}];
    same = hull(same, one);
  }
  Outlooks kept;
  for (const auto& entry : merged) {
    const Outlook& one = entry.second;
    const auto holds_it = [&](const Outlook& other) {
      return other.size >= one.size && other.quantum <= one.quantum && other.error >= one.error;
    };
    if (std::ranges::none_of(kept, holds_it)) kept.push_back(one);
  }
  return kept;
}

class AlikeAdder {
 public:
  using Sum = Outlooks;

  AlikeAdder(const OrderedSum& sum, const AlikeTerms& terms, bool thoroughly)
      : sum_(sum), acc_(sum.acc), terms_(terms), thoroughly_(thoroughly) {}

  Outlooks lane(int64_t lane) const {
    const int64_t count = sum_.order.terms_in(lane);
    const Outlook plain = chain(count, terms_);
    if (!thoroughly_ || plain.size == 0) return {plain};
    const int bits = count == 1 ? std::min(terms_.bits, precision()) : precision();
    // By the binade of the largest partial sum.
    const int top = top_binade(min(max(plain.size, terms_.largest) + plain.error, sum_.most));
    const int64_t inexact = chain(1, terms_).error == 0 ? count - 1 : count;
    Outlooks all;
    for (int peak = top; peak > top - kBinades; --peak) {
      const Mag ceiling = power_of_two(peak + 1);
      const int64_t erring = std::min(inexact, peak > top - kBinades + 1 ? erring_steps(count, peak) : count);
      const Mag error = min(plain.error, reach_in(peak) * static_cast<double>(erring));
      by_binade({min(plain.size, rounded(ceiling)), plain.quantum, error}, bits, all);
    }
    return pruned(all);
  }

  // As if it might be rounded first, which only adds to the bound.
  Outlooks term(int64_t) const {
    const Outlook first = chain(1, terms_);
    const Outlook whole = {max(first.size, terms_.largest), terms_.quantum, first.error};
    if (!thoroughly_) return {whole};
    Outlooks all;
    by_binade(whole, terms_.bits, all);
    return all;
  }

  Outlooks join(const Outlooks& left, const Outlooks& right) const {
    Outlooks all;
    for (const Outlook& a : left) {
      for (const Outlook& b : right) add(a, b, all);
    }
    return thoroughly_ ? pruned(all) : Outlooks{hull(all)};
  }

  Outlooks in_turn(int64_t count, const auto& sum_of) const {
    if (count == 1) return sum_of(0);
    const Outlook each = hull(sum_of(0));
    Outlook others = chain(count - 1, {each.size.value, each.quantum, precision()});
    others.error += each.error * static_cast<double>(count - 1);
    return join({others}, sum_of(count - 1));
  }

 private:
  int precision() const { return format_of(acc_.type).precision; }
  int ulp_in(int binade) const { return spacing_exponent(acc_.type, power_of_two(binade)); }
  // The largest error of a rounding in a binade.
  Mag reach_in(int binade) const { return Mag(power_of_two(ulp_in(binade))) * (acc_.mode == Mode::Nearest ? 0.5 : 1); }

  // In steps of the accumulator. Ties go up, so that the result does not depend on what it is added to.
  double whole_steps(double steps) const {
    if (acc_.mode == Mode::Nearest) return std::round(steps);
    return acc_.mode == Mode::TowardZero ? std::floor(steps) : std::ceil(steps);
  }

  // A value of the accumulator that no value of this size rounds above.
  double rounded(Mag size) const {
    const double ulp = power_of_two(spacing_exponent(acc_.type, size.value));
    return whole_steps(size.value / ulp) * ulp;
  }

  // Adds terms in turn from zero. The sum is largest when they all are, and within a binade each step then adds the
  // same.
  Outlook chain(int64_t count, const AlikeTerms& terms) const {
    const Mag each = terms.largest;
    const auto error_at = [&](Mag size) { return error_of_addition(acc_, min(size, sum_.most), terms.quantum, each); };
    const bool is_held = terms.bits <= precision();
    const Mag underflow = terms.quantum < spacing_exponent(acc_.type, 0) ? underflow_error(acc_) : 0;
    Mag error = is_held ? min(underflow, error_at(each)) : error_at(each);
    double size = rounded(each);
    for (auto left = static_cast<double>(count - 1); left > 0;) {
      const double ulp = power_of_two(spacing_exponent(acc_.type, size));
      const double rise = whole_steps(terms.largest / ulp) * ulp;
      const double room = excess(power_of_two(exponent_of(size) + 1), size + each);
      const double steps = rise == 0 ? left : std::min(left, std::floor(quotient_ends(room, rise).down));
      const double taken = std::max(steps, 1.0);
      const Mag last = Mag(size) + Mag(rise) * (taken - 1) + each;
      error += error_at(last) * taken;
      size = rounded(last);
      left -= taken;
    }
    return {min(size, sum_.most), terms.quantum, error};
  }

  // How many whole errors of the binade `peak` a chain can gather, if its largest partial sum lies there. A term of b
  // bits and at least 2^(b - 1) ulps of that binade is large: it is a multiple of that ulp. Before the peak, a small
  // term and the large ones after it round to ever coarser spacings below the peak's, so together they err by one whole
  // error at most. Reaching the peak takes one more, and enough large terms, which count for nothing. Large terms alone
  // are added exactly.
  int64_t erring_steps(int64_t count, int peak) const {
    if (terms_.bits >= precision()) return count;
    const Mag by_small = Mag(power_of_two(ulp_in(peak) + terms_.bits - 1)) + reach_in(peak);
    const double distance = excess(power_of_two(peak), by_small * static_cast<double>(count));
    const double large = std::ceil(quotient_ends(distance, terms_.largest).down);
    return large >= static_cast<double>(count) ? 0 : std::min(count, count + 1 - static_cast<int64_t>(large));
  }

  // A value of few bits has a coarser quantum in each higher binade.
  static void by_binade(const Outlook& whole, int bits, Outlooks& all) {
    const int top = top_binade(whole.size);
    for (int binade = top; binade > top - kBinades; --binade)
      all.push_back(
          {min(whole.size, power_of_two(binade + 1)), std::max(whole.quantum, binade - bits + 1), whole.error});
    all.push_back({power_of_two(top - kBinades + 1), whole.quantum, whole.error});
  }

  // Only a tie errs by half an ulp, and it leaves an even result: so the sum of two such in the next binade is exact.
  // Any other error falls short of that by a quantum.
  void add(const Outlook& a, const Outlook& b, Outlooks& all) const {
    const Mag size = min(a.size + b.size, sum_.most);
    const int quantum = std::min(a.quantum, b.quantum);
    const Mag carried = a.error + b.error;
    const Mag addend = min(a.size, b.size);
    const auto below = [&](Mag ceiling) {
      all.push_back({rounded(ceiling), quantum, carried + error_of_addition(acc_, ceiling, quantum, addend)});
    };
    if (!thoroughly_ || addend == 0 || holds(acc_.type, quantum, size)) return below(size);

    const int top = top_binade(size);
    for (int binade = top; binade > top - kBinades; --binade) {
      const Mag ceiling = min(size, power_of_two(binade + 1));
      const int ulp = ulp_in(binade);
      const Mag worst = error_of_addition(acc_, ceiling, quantum, addend);
      const double shortfall = quantum < ulp - 50 ? 0 : power_of_two(std::min(quantum, ulp));
      const Mag untied = min(worst, std::max(reach_in(binade).value - shortfall, 0.0));
      all.push_back({rounded(ceiling), std::max(quantum, ulp), carried + untied});
      if (worst > untied && acc_.mode == Mode::Nearest) all.push_back({rounded(ceiling), ulp + 1, carried + worst});
    }
    below(power_of_two(top - kBinades + 1));
  }

  const OrderedSum& sum_;
  const Rounding& acc_;
  const AlikeTerms& terms_;
  bool thoroughly_;
};

// Cutting never enlarges a sum, so it is at most its terms' magnitudes. Nothing is lost unless some term is small
// enough to have bits below the coarsest cut. The bound for one block also holds for all that come before it, and
// changes only from binade to binade.
Mag error_on_tensor_cores(const OrderedSum& sum, const AlikeTerms& terms) {
  const TensorCore unit = sum.order.unit(sum.generation);
  const std::array term = {OrderedTerm{between(-terms.largest, terms.largest, terms.quantum), terms.exponent}};
  const Mag others = Mag(terms.largest) * static_cast<double>(sum.order.length - 1);
  const int coarsest = std::max(spacing_exponent(Scalar::F32, (others + terms.largest).value),
                                std::max(terms.exponent, unit.least_exponent) - unit.fraction_bits);
  const Mag most = min(sum.most, others + power_of_two(coarsest + terms.bits - 1));
  const auto size_of = [&](int64_t count) { return min(Mag(terms.largest) * static_cast<double>(count), most); };
  const auto loss_at = [&](int64_t block, int64_t count) {
    return loss_of_block(unit, size_of(block * unit.block), size_of(block * unit.block + count), terms.quantum, term,
                         count);
  };
  const auto of_blocks = [&](const auto& self, int64_t first, int64_t last, Mag at_first, Mag at_last) -> Mag {
    if (last - first <= 1 || at_first == at_last) return at_last * static_cast<double>(last - first);
    const int64_t middle = (first + last) / 2;
    const Mag at_middle = loss_at(middle, unit.block);
    return self(self, first, middle, at_first, at_middle) + self(self, middle, last, at_middle, at_last);
  };
  const int64_t last = sum.order.length / unit.block - 1;
  const int64_t rest = sum.order.length % unit.block;
  return of_blocks(of_blocks, -1, last, kUnbounded, loss_at(std::max<int64_t>(last, 0), unit.block)) +
         (rest > 0 ? loss_at(last + 1, rest) : 0);
}

Mag error_by_additions(const OrderedSum& sum, const AlikeTerms& terms, bool thoroughly) {
  AlikeAdder adder(sum, terms, thoroughly);
  return hull(OrderWalk(sum.order, adder, true).total()).error;
}

// A search asks about the same sum, or nearly, many times. So sizes are rounded up to a few bits, and answers kept.
Mag thorough_error(OrderedSum sum, AlikeTerms terms) {
  constexpr size_t kMostKept = 4096;
  const auto coarse = [](double size) { return round_unbounded(size, Scalar::TF32, Direction::Up); };
  terms.largest = coarse(terms.largest);
  if (sum.most.bounded()) sum.most = coarse(sum.most.value);
  const SumOrder& order = sum.order;
  const std::tuple question = {order.length, order.lanes,    order.run,     order.lane,    order.join, sum.acc.type,
                               sum.acc.mode, sum.most.value, terms.largest, terms.quantum, terms.bits};
  thread_local std::map<std::remove_const_t<decltype(question)>, Mag> answers;
  if (const auto known = answers.find(question); known != answers.end()) return known->second;
  if (answers.size() >= kMostKept) answers.clear();
  return answers[question] = error_by_additions(sum, terms, true);
}

}  // namespace

Mag error_in_order(const OrderedSum& sum, const AlikeTerms& terms, bool thoroughly) {
  if (sum.order.lane == Lane::TensorCores) return error_on_tensor_cores(sum, terms);
  const Mag plain = error_by_additions(sum, terms, false);
  return thoroughly && plain > 0 ? min(plain, thorough_error(sum, terms)) : plain;
}

}  // namespace tpcheck::rules
