#include "checkers/rules/families.h"
#include "checkers/rules/norm.h"
#include "checkers/rules/plain.h"
#include "checkers/rules/row_norms.h"
#include "checkers/rules/softmax.h"

namespace tpcheck::rules {
namespace {

using Kind = op::Normalize::Kind;
using Row = std::vector<Enclosure>;

bool is_free(const op::Normalize& operation, Enclosures row, const Plan& plan) {
  const auto may_be_hidden = [](const Enclosure& element) { return may_be(element, kMinusInfinity); };
  return operation.empty_is_any && plan.any_kernel() && std::ranges::all_of(row, may_be_hidden);
}

std::vector<Outcome> outcomes_of(const op::Normalize& operation, const Row& row, const Row& exact, const Step& step) {
  const Extent copies = step.operands[0].computed.copies(step.exact.rank() - 1);
  if (is_free(operation, row, step.plan)) return {row.size(), unrestricted()};
  switch (operation.kind) {
    case Kind::Softmax: return softmax(row, copies, exact, operation.accumulation, step.plan);
    case Kind::LogSoftmax: return log_softmax(row, copies, exact, operation.accumulation, step.plan);
    case Kind::RmsNorm:
    case Kind::LayerNorm:
    case Kind::L2Norm: break;
  }
  return norm(operation, row, copies, step.operand_facts(0).bits, exact, step.plan);
}

bool allow_plainly(const op::Normalize& operation, Enclosures row, Enclosures exact, const Step& step,
                   Enclosure* results) {
  if (is_free(operation, row, step.plan)) return false;
  if (operation.kind == Kind::Softmax) return plain_softmax(row, exact, operation.accumulation, step.plan, results);
  if (operation.kind == Kind::LogSoftmax)
    return plain_log_softmax(row, exact, operation.accumulation, step.plan, results);
  return plain_norm(operation, row, step.operand_facts(0).bits, exact, step.plan, results);
}

}  // namespace

Grid<Outcome> permitted(const op::Normalize& operation, const Step& step) {
  const Grid<Enclosure>& x = step.operands[0].computed;
  const auto of_row = [&](const Row& row, const Row& exact) { return outcomes_of(operation, row, exact, step); };
  return map_rows(step.extents, x.rank() - 1, x.shape().back(), of_row, x, step.exact);
}

std::optional<Grid<Enclosure>> plainly_allowed(const op::Normalize& operation, const Step& step) {
  const Grid<Enclosure>& x = step.operands[0].computed;
  const int64_t length = x.shape().back();
  if (x.copies(x.rank() - 1).hi > 1) return std::nullopt;
  Grid<Enclosure> result(step.extents, x.shape());
  const Rows rows(x.shape(), x.rank() - 1);
  rows.for_each([&](int64_t row) {
    const int64_t first = row * length;
    if (allow_plainly(operation, x.cells().subspan(first, length), step.exact.cells().subspan(first, length), step,
                      &result[first]))
      return;
    std::ranges::transform(outcomes_of(operation, rows.read(x, row), rows.read(step.exact, row), step), &result[first],
                           &Outcome::allowed);
  });
  return result;
}

Grid<Drift> carried(const op::Normalize& operation, const Step& step) {
  const Bound& x = step.operands[0];
  const int axis = x.computed.rank() - 1;
  const auto both = [](const Enclosure& computed, const Enclosure& ideal) { return hull(computed, ideal); };
  const Grid<Enclosure> span = map_cells(step.extents, both, x.computed, x.ideal);
  const Shape shape = broadcast(broadcast(span.shape(), x.drift.shape()), step.ideal.shape());
  const Extent copies = shape[axis] == 1 ? step.extents[axis] : Extent{1, 1};
  const Mag error_norm = min(error_norms(x).along(axis).two, x.errors.along(axis).two);
  const auto of_row = [&](const Row& row, const std::vector<Drift>& drifts, const Row& exact,
                          const Row& ideal) -> std::vector<Drift> {
    const Mag error = hull_of<Drift>(drifts).absolute;
    if (error == 0 || !error.bounded()) return {row.size(), Drift::of(error)};
    switch (operation.kind) {
      case Kind::Softmax: return softmax_drifts(drifts, copies, exact, ideal);
      // Both x and its logsumexp move by at most the error.
      case Kind::LogSoftmax: return {row.size(), Drift::of(error * 2)};
      case Kind::RmsNorm:
      case Kind::LayerNorm:
      case Kind::L2Norm: break;
    }
    return norm_drifts(operation, {row, copies, drifts, error_norm}, ideal);
  };
  return map_rows(step.extents, axis, shape[axis], of_row, expanded(span, shape), expanded(x.drift, shape),
                  expanded(step.exact, shape), expanded(step.ideal, shape));
}

}  // namespace tpcheck::rules
