#include "reference/reduce.h"

#include "checkers/rules/accuracy.h"
#include "checkers/rules/rounding.h"
#include "checkers/rules/row_norms.h"
#include "checkers/rules/softmax.h"
#include "checkers/rules/summation.h"

namespace tpcheck::rules {
namespace {

using Kind = op::Reduce::Kind;
using Row = std::vector<Enclosure>;

// What bounds the sum of a row's magnitudes, beyond its enclosures.
Mag row_limit(const op::Reduce& operation, const Bound& x, RowNorms (*norms)(const Bound&)) {
  return operation.axis == x.computed.rank() - 1 ? norms(x).one : kUnbounded;
}

// A mean divides its sum, or each term, by n, or multiplies by a rounded 1 / n: a fast division at worst, and exact
// for a power of two unless it underflows.
Outcome mean_of(const Enclosure& exact, const Outcome& sum, Extent length, const Step& step) {
  if (!sum.drift.absolute.bounded()) return {hull(sum.allowed / reference::enclose<double>(length), exact), sum.drift};
  const auto shortest = static_cast<double>(length.lo);
  const Drift scaled = {sum.drift.absolute / shortest, sum.drift.floor / shortest, sum.drift.relative};
  const Enclosure quotient = intersection(widened(exact, scaled), sum.allowed / reference::enclose<double>(length));
  const bool shifts = length.fixed() && std::has_single_bit(static_cast<uint64_t>(length.lo)) &&
                      !(step.plan.fast() && step.plan.any_kernel());
  const Mag floor = may_be_subnormal(quotient) ? kSubnormalUlps : 0;
  // The length itself may round to f32.
  const Outcome divided = shifts ? in_f32_or_better(quotient, step.plan, step.node.type == Scalar::F64 ? 53 : 24)
                                 : approximately(quotient, Drift::of(floor, kFastDivisionError + kHalfUlp), step.plan);
  return {restricted(divided.allowed, quotient.lo >= 0 ? 0 : -kInfinity, quotient.hi <= 0 ? 0 : kInfinity),
          then(scaled, divided.drift)};
}

std::vector<Outcome> sums_of(const op::Reduce& operation, const Row& row, const Row& exact, Mag limit,
                             const Step& step) {
  const Extent copies = step.operands[0].computed.copies(operation.axis);
  const Extent length = step.operands[0].computed.extents()[operation.axis];
  const Scalar type = step.operand_node(0).type;
  const bool is_mean = operation.kind == Kind::Mean;
  const bool divides_terms = is_mean && step.plan.any_kernel();
  Summation summation = {
      .accumulation = operation.accumulation,
      .length = length.hi,
      .term_bits = step.operand_facts(0).bits,
      .tensor_core_block = step.plan.any_kernel() ? tensor_core_block(operation.accumulation, type, type) : 0,
      .start = step.addend};
  const bool follows = is_worth_following(summation, step, step.operands[0].computed.size());
  const Row followed = follows ? sequential_sums(row, summation, step.plan) : Row();

  std::vector<Outcome> outcomes;
  Terms terms;
  terms.hidden = is_float(type) ? least_normal_factor(type) : 0;
  for (size_t i = 0; i < row.size(); ++i) {
    terms.add(row[i], copies.hi);
    if (operation.kind != Kind::CumulativeSum && i + 1 < row.size()) continue;
    for (Mag* total : {&terms.positive, &terms.negative, &terms.magnitude}) *total = min(*total, limit);
    const Enclosure& result = exact[outcomes.size()];
    const Enclosure total =
        restricted(is_mean ? reference::sum<double>(row, copies) : result, -limit.value, limit.value);
    Outcome outcome = summed(total, terms, summation, step);
    if (follows) outcome.allowed = intersection(outcome.allowed, followed[i]);
    if (divides_terms && outcome.drift.absolute.bounded()) {
      // The terms are then no longer multiples of their quantum, and each may underflow.
      Terms scaled = terms;
      const Mag underflow = Mag(kLeastNormal) * static_cast<double>(length.hi) * static_cast<double>(terms.count);
      scaled.quantum = kNoQuantum;
      const Drift division = Drift::of(terms.magnitude * (kFastDivisionError + kHalfUlp) + underflow);
      const Drift drift = summed(total, scaled, summation, step).drift;
      // Scaling moves the partial sums within their binades, which at most doubles half an ulp of them.
      outcome.drift = Drift::of(drift.absolute * 2 + division.absolute);
      outcome.allowed = restricted(widened(total, outcome.drift), terms.negative == 0 ? 0 : -kInfinity,
                                   terms.positive == 0 ? 0 : kInfinity);
    }
    outcomes.push_back(is_mean ? mean_of(result, outcome, length, step) : outcome);
  }
  return outcomes;
}

// Errors add, and relative ones survive where all terms have one sign.
std::vector<Drift> summed_drifts(Kind kind, const Row& ideal, const std::vector<Drift>& drifts, Extent copies,
                                 Mag limit) {
  std::vector<Drift> result;
  Drift total;
  Enclosure all = ideal[0];
  const auto length = static_cast<double>(drifts.size());
  const double times = kind == Kind::Mean ? 1 : static_cast<double>(copies.hi);
  for (size_t i = 0; i < drifts.size(); ++i) {
    total = {total.absolute + drifts[i].absolute * times, total.floor + drifts[i].floor * times,
             max(total.relative, drifts[i].relative)};
    all = hull(all, ideal[i]);
    if (kind != Kind::CumulativeSum && i + 1 < drifts.size()) continue;
    Drift drift = all.lo >= 0 || all.hi <= 0 ? total : Drift::of(total.absolute);
    if (kind == Kind::Mean) drift = {drift.absolute / length, drift.floor / length, drift.relative};
    drift.absolute = min(drift.absolute, limit);
    result.push_back(drift);
  }
  return result;
}

}  // namespace

Grid<Outcome> permitted(const op::Reduce& operation, const Step& step) {
  const Grid<Enclosure>& x = step.operands[0].computed;
  const Mag limit = row_limit(operation, step.operands[0], computed_norms);
  const auto of_row = [&](const Row& row, const Row& exact) -> std::vector<Outcome> {
    switch (operation.kind) {
      // A maximum may drop a NaN, and starts from an infinity.
      case Kind::Max:
      case Kind::Min: return {may_be(exact[0], kNotANumber) ? unrestricted() : Outcome{exact[0], {}}};
      case Kind::LogSumExp:
        return {log_sum_exp(row, x.copies(operation.axis), exact[0], operation.accumulation, step.plan)};
      case Kind::Sum:
      case Kind::Mean:
      case Kind::CumulativeSum: break;
    }
    return sums_of(operation, row, exact, limit, step);
  };
  return map_rows(step.extents, operation.axis, step.exact.shape()[operation.axis], of_row, x, step.exact);
}

Grid<Drift> carried(const op::Reduce& operation, const Step& step) {
  const Bound& x = step.operands[0];
  const Shape shape = broadcast(x.ideal.shape(), x.drift.shape());
  const Grid<Enclosure> ideal = expanded(x.ideal, shape);
  const Mag limit = row_limit(operation, x, error_norms);
  const auto of_row = [&](const Row& row, const std::vector<Drift>& drifts) -> std::vector<Drift> {
    switch (operation.kind) {
      case Kind::Max:
      case Kind::Min: return {of_selection(hull_of<Drift>(drifts))};
      // Its slopes are probabilities, which sum to 1.
      case Kind::LogSumExp: return {Drift::of(hull_of<Drift>(drifts).absolute)};
      case Kind::Sum:
      case Kind::Mean:
      case Kind::CumulativeSum: break;
    }
    return summed_drifts(operation.kind, row, drifts, ideal.copies(operation.axis), limit);
  };
  const int64_t length = operation.kind == Kind::CumulativeSum ? shape[operation.axis] : 1;
  return map_rows(step.extents, operation.axis, length, of_row, ideal, expanded(x.drift, shape));
}

}  // namespace tpcheck::rules
