#include "reference/reduce.h"

#include "checkers/rules/accuracy.h"
#include "checkers/rules/block_dot.h"
#include "checkers/rules/kernel_order.h"
#include "checkers/rules/rounding.h"
#include "checkers/rules/row_norms.h"
#include "checkers/rules/softmax.h"
#include "checkers/rules/summation.h"

namespace tpcheck::rules {
namespace {

using Reduction = op::Reduce::Kind;
using Row = std::vector<Enclosure>;

// The sum behind one element of the result.
struct RowSum {
  Terms terms;
  Enclosure exact;
  Enclosure followed;  // What following it step by step allows.
  Mag in_order;        // Its error on the built-in kernels.
};

// The sum of a row, or for a scan each running sum. `limit` bounds the sum of the row's magnitudes.
std::vector<RowSum> sums_of(const op::Reduce& operation, const Row& row, Mag limit, const Summation& summation,
                            const KernelOrders& orders, const Step& step) {
  const Grid<Enclosure>& x = step.operands[0].computed;
  const Extent copies = x.copies(operation.axis);
  const bool scans = operation.kind == Reduction::CumulativeSum;
  const Row exact = reference::reduce<double>(scans ? Reduction::CumulativeSum : Reduction::Sum, row, copies);
  const Row followed =
      is_worth_following(summation, step, x.size()) ? sequential_sums(row, summation, step.plan) : Row();
  std::vector<RowSum> sums;
  const std::optional<RowFacts> facts = scans || row.size() < kShortestVectorRow ? std::nullopt : facts_of(row);
  Terms terms = facts ? Terms::of(*facts) : Terms{};
  terms.hidden = least_normal_factor(step.operand_node(0).type);
  for (size_t i = facts ? row.size() - 1 : 0; i < row.size(); ++i) {
    if (!facts) terms.add(row[i], copies.hi);
    if (!scans && i + 1 < row.size()) continue;
    for (Mag* total : {&terms.positive, &terms.negative, &terms.magnitude}) *total = min(*total, limit);
    sums.push_back({terms, restricted(exact[sums.size()], -limit.value, limit.value),
                    followed.empty() ? anything() : followed[i]});
  }
  const Mag in_order = orders.error(terms, summation, {hull_of<Enclosure>(row), row.data(), row.size() > 1 ? 1 : 0});
  for (RowSum& sum : sums) sum.in_order = in_order;
  return sums;
}

// The relative error of a user's division by a length. It may round the length, and multiply by a rounded reciprocal.
Mag mean_division_error(Extent length, const Plan& plan) {
  if (plan.fast()) return kFastDivisionError + kHalfUlp;
  return is_exact_divisor(length) ? 0 : compounded(3 * kHalfUlp);
}

// A mean that divides its sum. The built-in kernels round that quotient correctly. A quotient by a power of two has
// the bits of the sum, whose error already counts rounding it.
Outcome divided_sum(const Enclosure& exact, const Outcome& sum, Extent length, const Step& step) {
  const auto shortest = static_cast<double>(length.lo);
  const Drift scaled = {sum.drift.absolute / shortest, sum.drift.floor / shortest, sum.drift.relative};
  Enclosure quotient = sum.allowed / reference::enclose<double>(length);
  if (scaled.absolute.bounded()) quotient = intersection(quotient, widened(exact, scaled));

  const Mag relative = step.plan.any_kernel() ? mean_division_error(length, step.plan) : 0;
  const int bits = is_exact_divisor(length) && step.node.type == Scalar::F32 ? format_of(Scalar::F32).precision : 64;
  const Outcome divided = relative == 0 ? in_f32_or_better(quotient, step.plan, bits)
                                        : approximately_with_sign(quotient, relative, step.plan);
  return {divided.allowed, then(scaled, divided.drift)};
}

// A mean that divides each term, and sums those shares.
Outcome summed_shares(const Enclosure& exact, const Terms& terms, Summation summation, Extent length,
                      const Step& step) {
  const Mag relative = mean_division_error(length, step.plan);
  const Mag scale = Mag(1) / static_cast<double>(length.lo);
  const int quantum = relative == 0 ? terms.quantum + exponent_of(scale.value) : kNoQuantum;
  const Mag floor = quantum < -126 ? Mag(kLeastNormal) * static_cast<double>(terms.count) : 0;
  const Drift of_division = terms.have_one_sign() ? Drift::of(floor, relative).within(terms.magnitude * scale)
                                                  : Drift::of(floor + relative * terms.magnitude * scale);
  Terms shares = terms;
  for (Mag* size : {&shares.largest, &shares.positive, &shares.negative, &shares.magnitude}) {
    if (*size > 0) *size = *size * scale * (1 + relative) + floor;
  }
  shares.quantum = quantum;
  summation.term_bits = 64;
  summation.tensor_core_block = 0;
  const Outcome sum = summed(widened(exact, of_division), shares, summation, step);
  return {sum.allowed, then(of_division, sum.drift)};
}

bool may_be_running_mean(const op::Accumulation& accumulation, const Plan& plan) {
  return plan.any_kernel() && accumulation.order == op::Order::Any &&
         (accumulation.acc == Rounding{} || accumulation.acc == Rounding{Scalar::F64});
}

// A running (Welford) mean takes in the mean b of j terms as a + (b - a) j / k, where a is that of k - j >= j others.
// An error there counts k / n at the end. The addition errs by u |S| / k, for the sum S of those k terms: what a plain
// sum would, except that zeros count too. The increment errs by d (|S_b| + |S_a| j / (k - j)) / k, where d is the error
// of its difference, division and product. Both weights are at most log2 of the factor by which a term's group grows,
// so they add up to log2 n for each term. Weighing a and b apart errs no more, in a balanced tree.
Outcome running_mean(const Enclosure& exact, const Terms& terms, const Rounding& acc, Extent length, const Plan& plan) {
  const auto n = static_cast<double>(length.hi);
  const Mag u = unit_roundoff(acc);
  const Mag of_increments = u * (plan.fast() ? 7 : 4) * std::log2(n) * kLibraryMargin;
  // The computed means hold earlier errors too, but stay within the terms' range.
  const Mag relative = compounded(u * (n - 1) + of_increments);
  const Mag largest = terms.largest * (1 + expm1(of_increments));
  const Mag by_sums = (u * (n - 1) * max(terms.positive, terms.negative) + of_increments * terms.magnitude) *
                      (1 + relative) / static_cast<double>(length.lo);
  const Mag floor = Mag(2 * kLeastNormal) * n;
  const Mag absolute = floor + min(by_sums, largest * (u * ((n + 1) / 2) + of_increments));
  const Drift drift =
      terms.have_one_sign() ? Drift{absolute, floor, relative}.within(terms.largest) : Drift::of(absolute);
  const Enclosure mean = restricted(widened(exact, drift), terms.negative == 0 ? 0 : -largest.value,
                                    terms.positive == 0 ? 0 : largest.value);
  const Outcome held = in_f32_or_better(mean, plan);
  return {held.allowed, then(drift, held.drift)};
}

Grid<Outcome> permitted_sums(const op::Reduce& operation, const Step& step) {
  const Bound& x = step.operands[0];
  const Extent length = x.computed.extents()[operation.axis];
  const KernelOrders orders(step, x.computed.size() / x.computed.shape()[operation.axis]);
  Summation summation = orders.narrowed(summation_of(operation.accumulation, length.hi));
  summation.term_bits = step.operand_facts(0).bits;
  if (step.plan.any_kernel()) summation.tensor_core_block = tensor_core_block(operation.accumulation, step, 0, 0);

  const Mag limit = computed_norms(x).along(operation.axis).one;
  const auto of_row = [&](const Row& row) { return sums_of(operation, row, limit, summation, orders, step); };
  const std::optional<BlockDot> dot =
      operation.kind == Reduction::CumulativeSum ? std::nullopt : BlockDot::of_sum(summation, step);
  const Grid<PartSums> part_sums =
      dot ? part_sums_of_rows(step, operation.axis) : Grid<PartSums>::uniform(step.extents, {});
  const auto one = [&](const Enclosure& exact, const RowSum& sum, const PartSums& parts, const Enclosure& start) {
    Outcome outcome = with_error(summed(sum.exact, sum.terms, summation, step, start), sum.exact, sum.in_order);
    outcome.allowed = intersection(outcome.allowed, sum.followed);
    if (dot) outcome = dot->outcome(outcome, sum.exact, sum.terms, parts, start);
    if (operation.kind != Reduction::Mean) return outcome;
    outcome = divided_sum(exact, outcome, length, step);
    if (step.plan.any_kernel()) outcome = hull(outcome, summed_shares(exact, sum.terms, summation, length, step));
    if (length.hi == 1 || !may_be_running_mean(operation.accumulation, step.plan)) return outcome;
    return hull(outcome, running_mean(exact, sum.terms, summation.acc, length, step.plan));
  };
  const int64_t results = step.exact.shape()[operation.axis];
  return map_cells(step.extents, one, step.exact, map_rows(step.extents, operation.axis, results, of_row, x.computed),
                   part_sums, step.start);
}

// Errors add, and relative ones survive where all terms have one sign.
std::vector<Drift> summed_drifts(Reduction kind, const Row& ideal, const std::vector<Drift>& drifts, Extent copies,
                                 Mag limit) {
  std::vector<Drift> result;
  Drift total;
  Enclosure all = ideal[0];
  const auto length = static_cast<double>(drifts.size());
  const double times = kind == Reduction::Mean ? 1 : static_cast<double>(copies.hi);
  for (size_t i = 0; i < drifts.size(); ++i) {
    total = {total.absolute + drifts[i].absolute * times, total.floor + drifts[i].floor * times,
             max(total.relative, drifts[i].relative)};
    all = hull(all, ideal[i]);
    if (kind != Reduction::CumulativeSum && i + 1 < drifts.size()) continue;
    Drift drift = all.lo >= 0 || all.hi <= 0 ? total : Drift::of(total.absolute);
    if (kind == Reduction::Mean) drift = {drift.absolute / length, drift.floor / length, drift.relative};
    drift.absolute = min(drift.absolute, limit);
    result.push_back(drift);
  }
  return result;
}

}  // namespace

Grid<Outcome> permitted(const op::Reduce& operation, const Step& step) {
  const Grid<Enclosure>& x = step.operands[0].computed;
  const auto of_exponentials = [&](const Row& row, const Row& exact) {
    return std::vector{log_sum_exp(row, x.copies(operation.axis), exact[0], operation.accumulation, step.plan)};
  };
  switch (operation.kind) {
    // A maximum may drop a NaN, and starts from an infinity.
    case Reduction::Max:
    case Reduction::Min: return map_cells(step.extents, exact_unless_undefined, step.exact);
    case Reduction::LogSumExp: return map_rows(step.extents, operation.axis, 1, of_exponentials, x, step.exact);
    case Reduction::Sum:
    case Reduction::Mean:
    case Reduction::CumulativeSum: break;
  }
  return permitted_sums(operation, step);
}

Grid<Drift> carried(const op::Reduce& operation, const Step& step) {
  const Bound& x = step.operands[0];
  const Shape shape = broadcast(x.ideal.shape(), x.drift.shape());
  const Grid<Enclosure> ideal = expanded(x.ideal, shape);
  const Mag limit = error_norms(x).along(operation.axis).one;
  const auto of_row = [&](const Row& row, const std::vector<Drift>& drifts) -> std::vector<Drift> {
    switch (operation.kind) {
      case Reduction::Max:
      case Reduction::Min: return {of_selection(hull_of<Drift>(drifts))};
      // Its slopes are probabilities, which sum to 1.
      case Reduction::LogSumExp: return {Drift::of(hull_of<Drift>(drifts).absolute)};
      case Reduction::Sum:
      case Reduction::Mean:
      case Reduction::CumulativeSum: break;
    }
    return summed_drifts(operation.kind, row, drifts, ideal.copies(operation.axis), limit);
  };
  const int64_t length = operation.kind == Reduction::CumulativeSum ? shape[operation.axis] : 1;
  return map_rows(step.extents, operation.axis, length, of_row, ideal, expanded(x.drift, shape));
}

}  // namespace tpcheck::rules
