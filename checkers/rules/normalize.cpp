#include "checkers/rules/families.h"
#include "checkers/rules/norm.h"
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
    switch (operation.kind) {
      case Kind::Softmax: return softmax(row, x.copies(axis), exact, operation.accumulation, step.plan);
      case Kind::LogSoftmax: return log_softmax(row, x.copies(axis), exact, operation.accumulation, step.plan);
      case Kind::RmsNorm:
      case Kind::LayerNorm:
      case Kind::L2Norm: break;
    }
    return norm(operation, row, x.copies(axis), exact, step.plan);
  };
  return map_rows(step.extents, axis, x.shape()[axis], of_row, x, step.exact);
}

Grid<Drift> carried(const op::Normalize& operation, const Step& step) {
  const Bound& x = step.operands[0];
  const int axis = x.computed.rank() - 1;
  const Shape shape = broadcast(broadcast(x.computed.shape(), x.drift.shape()), step.ideal.shape());
  const Grid<Enclosure> computed = expanded(x.computed, shape);
  const auto of_row = [&](const Row& row, const std::vector<Drift>& drifts, const Row& exact,
                          const Row& ideal) -> std::vector<Drift> {
    const Mag error = hull_of<Drift>(drifts).absolute;
    if (error == 0 || !error.bounded()) return {row.size(), Drift::of(error)};
    switch (operation.kind) {
      case Kind::Softmax: return softmax_drifts(drifts, computed.copies(axis), exact, ideal);
      // Both x and its logsumexp move by at most the error.
      case Kind::LogSoftmax: return {row.size(), Drift::of(error * 2)};
      case Kind::RmsNorm:
      case Kind::LayerNorm:
      case Kind::L2Norm: break;
    }
    return norm_drifts(operation, row, computed.copies(axis), drifts, ideal);
  };
  return map_rows(step.extents, axis, shape[axis], of_row, computed, expanded(x.drift, shape),
                  expanded(step.exact, shape), expanded(step.ideal, shape));
}

}  // namespace tpcheck::rules
