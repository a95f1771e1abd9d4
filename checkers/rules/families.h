#pragma once

#include <vector>

#include "checkers/rules/bound.h"
#include "checkers/rules/plan.h"
#include "reference/scope.h"

// Each family of operations has two rules. `permitted` says what the operation may return for the computed operands:
// fed one case it gives the allowed values, and fed ranges, the operation's own error. `carried` is for proofs: how
// far the exact result on the computed operands is from the ideal, given the operands' errors.
namespace tpcheck::rules {

// One node to be bounded.
struct Step {
  const Plan& plan;
  const Scope& scope;
  NodeId id;
  const Node& node;
  Extents extents;
  std::vector<Bound> operands;  // As the operation reads them: perhaps narrowed to f32, or flushed.
  Grid<Enclosure> start;        // What a sum may start from; see `Plan::Addend`.
  Grid<Enclosure> exact;        // The exact result on the computed operands.
  Grid<Enclosure> ideal;        // In proofs.

  const Plan::NodePlan& facts() const { return plan.nodes[id]; }
  const Plan::NodePlan& operand_facts(int operand) const { return plan.nodes[node.operands[operand]]; }
  const Node& operand_node(int operand) const { return plan.program.nodes[node.operands[operand]]; }
};

Grid<Outcome> permitted(const op::Convert& operation, const Step& step);
Grid<Outcome> permitted(const op::Quantize& operation, const Step& step);
Grid<Outcome> permitted(const op::Elementwise& operation, const Step& step);
Grid<Outcome> permitted(const op::Reduce& operation, const Step& step);
Grid<Outcome> permitted(const op::Matmul& operation, const Step& step);
Grid<Outcome> permitted(const op::Normalize& operation, const Step& step);
Grid<Outcome> permitted(const op::Attention& operation, const Step& step);
Grid<Outcome> permitted(const op::Rope& operation, const Step& step);

Grid<Drift> carried(const op::Elementwise& operation, const Step& step);
Grid<Drift> carried(const op::Reduce& operation, const Step& step);
Grid<Drift> carried(const op::Matmul& operation, const Step& step);
Grid<Drift> carried(const op::Normalize& operation, const Step& step);
Grid<Drift> carried(const op::Attention& operation, const Step& step);
Grid<Drift> carried(const op::Rope& operation, const Step& step);

// The result of an integer operation, which wraps at its type's width or is computed wider.
Outcome integer_result(const Enclosure& exact, const Step& step);

inline Grid<Enclosure> allowed_in(const Grid<Outcome>& outcomes) {
  return map_cells(
      outcomes.extents(), [](const Outcome& outcome) { return outcome.allowed; }, outcomes);
}

inline Grid<Drift> drifts_in(const Grid<Outcome>& outcomes) {
  return map_cells(
      outcomes.extents(), [](const Outcome& outcome) { return outcome.drift; }, outcomes);
}

template <class T>
std::vector<Grid<T>> each_operand(const Step& step, Grid<T> Bound::*grid) {
  std::vector<Grid<T>> grids;
  grids.reserve(step.operands.size());
  for (const Bound& operand : step.operands) grids.push_back(operand.*grid);
  return grids;
}

// A lower bound on the root of `x`, or 0 if it is negative.
inline double lower_root(double x) { return root_ends(std::max(x, 0.0)).down; }

// The largest or least of several values drifts no more than they do, as long as their bounds are monotone.
inline Drift of_selection(const Drift& all) { return all.relative <= 1 ? all : Drift::of(all.absolute); }

// The axes that may have more than one element.
inline std::vector<int> long_axes(const Extents& extents) {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if (extents[axis].hi > 1) axes.push_back(axis);
  }
  return axes;
}

}  // namespace tpcheck::rules
