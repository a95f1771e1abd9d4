#include "checkers/rules/families.h"
#include "checkers/rules/norm.h"
#include "checkers/rules/row_norms.h"
#include "checkers/rules/softmax.h"

namespace tpcheck::rules {
namespace {

using Kind = op::Normalize::Kind;
using Row = std::vector<Enclosure>;

}  // namespace

Grid<Outcome> permitted(const op::Normalize& operation, const Step& step) {
  const Grid<Enclosure>& x = step.operands[0].computed;
  const int axis = x.rank() - 1;
  const auto of_row = [&](const Row& row, const Row& exact) {
    const auto may_be_hidden = [](const Enclosure& element) { return may_be(element, kMinusInfinity); };
    if (operation.empty_is_any && step.plan.any_kernel() && std::ranges::all_of(row, may_be_hidden))
      return std::vector(row.size(), unrestricted());
    switch (operation.kind) {
      case Kind::Softmax: return softmax(row, x.copies(axis), exact, operation.accumulation, step.plan);
      case Kind::LogSoftmax: return log_softmax(row, x.copies(axis), exact, operation.accumulation, step.plan);
      case Kind::RmsNorm:
      case Kind::LayerNorm:
      case Kind::L2Norm: break;
    }
    return norm(operation, row, x.copies(axis), step.operand_facts(0).bits, exact, step.plan);
  };
  return map_rows(step.extents, axis, x.shape()[axis], of_row, x, step.exact);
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
