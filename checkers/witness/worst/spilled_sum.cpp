#include "checkers/witness/worst/spilled_sum.h"

namespace tpcheck::witness {
namespace {

constexpr double kShortOfHalf = 0.49;

}  // namespace

std::vector<Term> spilling_terms(const TermSource& source, const rules::RduProduct& product, const Machine& machine) {
  const Scalar type = product.plan.partials().value().type;
  std::vector<Term> terms;
  for (int chip = 0; chip < product.chips(); ++chip) {
    const int64_t end = product.first_of(chip) + product.order_on(chip).length;
    const int64_t run = product.plan.spill ? machine.spill.every * machine.tile : end;
    double sum = 0;
    for (int64_t first = product.first_of(chip); first < end; first += run) {
      for (int64_t k = first; k < std::min(first + run, end); ++k) sum += terms.emplace_back(source.largest(k)).value;
      // The last terms give up what the sum has above the nearest such point.
      const double spacing = power_of_two(spacing_exponent(type, next_down(std::abs(sum))));
      const double wanted = (std::floor(sum / spacing - kShortOfHalf) + kShortOfHalf) * spacing;
      for (int64_t k = std::ssize(terms) - 1; k >= first && sum > wanted; --k) {
        const Term less = source.moved(k, terms[k], std::max(terms[k].value - (sum - wanted), 0.0));
        sum += less.value - terms[k].value;
        terms[k] = less;
      }
      sum = round_unbounded(sum, type, Direction::Nearest);
    }
  }
  return terms;
}

}  // namespace tpcheck::witness
