#include "checkers/prove/states/loop.h"

#include <fmt/core.h>

#include "checkers/rules/families.h"
#include "checkers/rules/parts.h"
#include "checkers/rules/row_norms.h"
#include "checkers/rules/rules.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

// A kernel may start a sum from what is added to it, so the sum's error is known only beside that value.
void add_sums_with_addends(const Plan& plan, std::set<NodeId>& inside) {
  for (const NodeId id : std::set(inside)) {
    for (NodeId operand : plan.program.nodes[id].operands) {
      const std::optional<NodeId> sum = sum_behind(plan.program, operand);
      if (!sum || !plan.nodes[*sum].addend) continue;
      for (inside.insert(operand); operand != *sum;) inside.insert(operand = plan.program.nodes[operand].operands[0]);
    }
  }
}

}  // namespace

std::string no_contraction(const TensorDecl& state, Mag gain, const std::string& cause, Mag rounding, Mag size) {
  const double factor = (gain + rounding).value;
  if (!rounding.bounded() || size > format_of(state.type.type).highest)
    return fmt::format("a step may overflow where {} reaches {:.6g}", state.name, size.value);
  if (factor < 1) return "";
  return fmt::format(
      "{} does not contract: a step may scale its error by {:.{}g} ({}; its roundings, into {}, add {:.2g})",
      state.name, factor, std::abs(factor - 1) < 1e-3 ? 8 : 4, cause, name_of(state.type.type), rounding.value);
}

std::vector<bool> dependents_of(const Program& program, NodeId source) {
  std::vector<bool> depends(program.nodes.size());
  depends[source] = true;
  for (size_t id = source + 1; id < depends.size(); ++id)
    depends[id] = std::ranges::any_of(program.nodes[id].operands, [&](NodeId operand) { return depends[operand]; });
  return depends;
}

View own_view(const Scope& scope, const Node& node) {
  View view(node.shape.size(), kNoIndex);
  for (const int axis : rules::long_axes(scope.extents(node.shape))) view[axis] = axis;
  return view;
}

std::optional<View> operand_view(const Plan& plan, const Scope& scope, NodeId id, int operand, const View& view) {
  const Node& node = plan.program.nodes[id];
  const Extents extents = scope.extents(plan.program.nodes[node.operands[operand]].shape);
  const std::vector<int> axes = rules::long_axes(extents);
  View result(extents.size(), kNoIndex);
  const bool is_outer = std::holds_alternative<op::Matmul>(node.operation) &&
                        scope.extents(plan.program.nodes[node.operands[0]].shape).back().hi == 1;
  if (is_outer || std::holds_alternative<op::Elementwise>(node.operation) ||
      std::holds_alternative<op::Convert>(node.operation)) {
    for (const int axis : axes) result[axis] = view[axis + view.size() - extents.size()];
  } else if (const auto* transpose = std::get_if<op::Transpose>(&node.operation)) {
    for (size_t axis = 0; axis < view.size(); ++axis) result[transpose->axes[axis]] = view[axis];
  } else if (std::holds_alternative<op::Reshape>(node.operation) && plan.nodes[id].keeps_axes) {
    const std::vector<int> own = rules::long_axes(scope.extents(node.shape));
    if (own.size() != axes.size()) return std::nullopt;
    for (size_t i = 0; i < axes.size(); ++i) result[axes[i]] = view[own[i]];
  } else {
    return std::nullopt;
  }
  return result;
}

Loop::Loop(const LoopProblem& problem, NodeId start, NodeId end, std::set<NodeId> inside)
    : plan_(problem.plan), start_(start), scope_{problem.sizes.box(plan_.program), kMostCells} {
  const Plan& plan = problem.plan;
  add_sums_with_addends(plan, inside);
  inside.erase(start);
  std::set<NodeId> read = {start};
  for (const NodeId id : schedule(plan.program, {end})) {
    if (!inside.contains(id)) continue;
    inside_.push_back(id);
    for (const NodeId operand : plan.program.nodes[id].operands) {
      if (!inside.contains(operand)) read.insert(operand);
    }
  }
  outside = bound_region(plan, problem.givens, problem.sizes, {read.begin(), read.end()}).bounds;
  given_start_ = std::move(outside.extract(start).mapped());
}

bool Loop::reads_finite_values() const {
  return std::ranges::all_of(outside, [](const auto& entry) {
    return is_finite(hull_of(entry.second.ideal.cells())) && hull_of(entry.second.drift.cells()).absolute.bounded();
  });
}

void Loop::collapse() {
  for (auto& entry : outside) entry.second = collapsed(entry.second);
}

Loop::Bounds Loop::step_from(Bound start, const Narrowing& narrow) const {
  Bounds bounds = outside;
  bounds[start_] = std::move(start);
  for (auto& [id, bound] : bounds) narrow(id, bound);
  for (const NodeId id : inside_) {
    Bound bound = rules::apply(plan_, id, bounds, scope_, rules::Purpose::Proof);
    narrow(id, bound);
    bounds[id] = std::move(bound);
  }
  return bounds;
}

double Loop::cost() const {
  double cells = 1;
  for (const auto& entry : outside) cells *= static_cast<double>(entry.second.computed.size());
  double most = 1;
  for (const Extent length : scope_.extents(plan_.program.nodes[start_].shape)) most *= static_cast<double>(length.hi);
  for (const auto& entry : outside) most = std::max(most, static_cast<double>(entry.second.computed.size()));
  return static_cast<double>(inside_.size()) * (kCellsPerNode + std::min(cells, most));
}

Bound exact_bound(const Grid<Enclosure>& values) { return rules::leaf_bound(values, std::nullopt); }

Bound taken_as_exact(const Bound& bound) {
  Bound exact = exact_bound(bound.computed);
  exact.norms = rules::computed_norms(bound);
  exact.parts = bound.parts;
  return exact;
}

Bound collapsed(const Bound& bound) {
  return {collapsed(bound.computed),
          collapsed(bound.ideal),
          collapsed(bound.drift),
          bound.norms,
          bound.parts ? std::optional(rules::collapsed(*bound.parts)) : std::nullopt,
          bound.errors};
}

// Two steps are one of the same form. The sequence is monotone, so its ends bound it.
Mag grown(Mag x, Mag gain, Mag added, int64_t steps) {
  Mag last = x;
  for (; steps > 0; steps /= 2) {
    if (steps % 2 == 1) last = gain * last + added;
    added = gain * added + added;
    gain = gain * gain;
  }
  return max(x, last);
}

Mag settled(Mag x, Mag gain, Mag added) {
  const Mag most = max(x, added / excess(1, gain));
  return gain > 1 && most > 0 ? kUnbounded : most;
}

}  // namespace tpcheck
