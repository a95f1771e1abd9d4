// Intervals grow at each step of a delta rule, and the distance from the ideal does not. If the ideal step is
// F(s) = L s + b and the kernel's is F(s) + d, the distance e becomes L e + d, so |e'| <= gain |e| + |d| in each row.
#include "checkers/conform/unseen_states.h"

#include "checkers/rules/rules.h"
#include "reference/evaluate.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

Grid<Enclosure> ideal_at_start(const Evidence& evidence, int tensor) {
  Grid<Enclosure> grid = reference::enclose(reference::ideal_leaf(evidence.input, tensor));
  if (evidence.plan.program.tensors[tensor].role != Role::State) return grid;
  for (int64_t i = 0; i < grid.size(); ++i) grid[i] = evidence.ideal.trajectory().start(tensor, i);
  return grid;
}

Bound leaf_with_error(const Evidence& evidence, NodeId node, bool is_own_ideal) {
  Bound bound = evidence.permitted(node, {});
  const int tensor = std::get<op::Leaf>(evidence.plan.program.nodes[node].operation).tensor;
  const Bound tracked =
      rules::leaf_bound(bound.computed, is_own_ideal ? std::nullopt : std::optional(ideal_at_start(evidence, tensor)));
  std::tie(bound.ideal, bound.drift) = std::tie(tracked.ideal, tracked.drift);
  return bound;
}

// d, from a proof of one step in which the state is its own ideal.
Grid<Drift> error_of_step(const Evidence& evidence, const TensorDecl& state) {
  const Program& program = evidence.plan.program;
  const Scope scope = {box_of(evidence.input.sizes)};
  const auto bound_of = [&](NodeId id, const auto& bounds) {
    return std::holds_alternative<op::Leaf>(program.nodes[id].operation)
               ? leaf_with_error(evidence, id, id == state.start)
               : rules::apply(evidence.plan, id, bounds, scope, rules::Purpose::Proof);
  };
  return walk<Bound>(program, {state.node}, bound_of).at(state.node).drift;
}

Mag largest_row_norm(const Grid<Drift>& errors, int axis) {
  const auto squares = [&](const std::vector<Drift>& row) {
    Mag sum;
    for (const Drift& error : row) sum += error.absolute * error.absolute;
    return std::vector{sum * static_cast<double>(errors.copies(axis).hi)};
  };
  return sqrt(hull_of(map_rows(errors.extents(), axis, 1, squares, errors).cells()));
}

}  // namespace

void UnseenStates::advance(const Evidence& evidence, std::map<int, Grid<Enclosure>> allowed) {
  for (auto& [tensor, grid] : allowed) {
    const auto gain = evidence.ideal.trajectory().gain(tensor);
    if (!gain) continue;
    const TensorDecl& state = evidence.plan.program.tensors[tensor];
    if (!values_.contains(tensor))
      radii_[tensor] = largest_row_norm(leaf_with_error(evidence, state.start, false).drift, gain->axis);
    const Mag radius = radii_[tensor] =
        gain->factor * radii_[tensor] + largest_row_norm(error_of_step(evidence, state), gain->axis);
    if (!radius.bounded()) continue;
    const auto near = [&](const Enclosure& x, const Enclosure& ideal) {
      return intersection(x, widened(ideal, Drift::of(radius)));
    };
    grid = map_cells(grid.extents(), near, grid, evidence.ideal[state.node]);
  }
  values_ = std::move(allowed);
}

}  // namespace tpcheck
