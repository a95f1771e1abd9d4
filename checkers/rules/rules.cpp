#include "checkers/rules/rules.h"

#include <atomic>

#include "checkers/rules/element.h"
#include "checkers/rules/held.h"
#include "checkers/rules/parts.h"
#include "checkers/rules/plain.h"
#include "checkers/rules/plain_outcomes.h"
#include "checkers/rules/quantize.h"
#include "checkers/rules/reading.h"
#include "checkers/rules/relations.h"
#include "checkers/rules/rounding.h"
#include "checkers/rules/row_norms.h"
#include "checkers/rules/spelled_norm.h"
#include "core/overloaded.h"
#include "reference/evaluate.h"
#include "reference/layout.h"
#include "reference/matmul.h"
#include "reference/shared_grids.h"

namespace tpcheck::rules {
namespace {

Grid<Outcome> weighted_outcomes(const Grid<Outcome>& outcomes, double weight) {
  const auto one = [&](const Outcome& outcome) { return Outcome{outcome.allowed, scaled(outcome.drift, weight)}; };
  return weight == 1 ? outcomes : map_cells(outcomes.extents(), one, outcomes);
}

Bound proved(const Grid<Outcome>& own, const Grid<Drift>& carried, const Grid<Enclosure>& ideal,
             const RowNorms& norms) {
  const Grid<Element> elements = map_cells(own.extents(), settled_element, own, carried, ideal);
  const auto part = [&](auto member) {
    return map_cells(
        own.extents(), [&](const Element& x) { return x.*member; }, elements);
  };
  return {part(&Element::computed), ideal, part(&Element::drift), norms};
}

// In a case most values are read as they are, and then keep their cells.
Grid<Enclosure> values_as_read(const Grid<Enclosure>& values, int bits, Reading reading, const Plan& plan) {
  const auto one = [&](const Enclosure& x) { return as_read(x, bits, reading, plan).allowed; };
  if (!plan.vectors) return map_cells(values.extents(), one, values);
  const auto may_change = [&] {
    std::atomic<bool> changes = false;
    parallel_for(values.size(), kTaskCells, [&](int64_t begin, int64_t end) {
      if (!changes && may_flush(values.cells().subspan(begin, end - begin))) changes = true;
    });
    return changes.load();
  };
  if (!reading.narrows && !derived(values, may_change)) return values;
  const auto in_lanes = [&](int64_t, Enclosures x, Enclosure* results) {
    return reading.narrows ? round_each(x, {.may_skip = true, .flushes = reading.flushes}, results)
                           : flush_each(x, results);
  };
  return map_plainly(values, in_lanes, [&](int64_t i) { return one(values[i]); });
}

Bound operand_as_read(const Plan& plan, NodeId reader, int operand, const std::map<NodeId, Bound>& bounds) {
  const Node& node = plan.program.nodes[reader];
  const NodeId id = node.operands[operand];
  const Bound& bound = bounds.at(id);
  const Reading reading = reading_of(plan, node, operand, bounds);
  if (!reading.narrows && !reading.flushes) return bound;
  if (!bound.tracks_error())
    return {.computed = values_as_read(bound.computed, plan.nodes[id].bits, reading, plan), .parts = bound.parts};
  const auto cells = bound.computed.cells();
  if (std::none_of(cells.begin(), cells.end(), [&](const Enclosure& x) { return reading.changes(x); })) return bound;
  const auto one = [&](const Enclosure& x) { return as_read(x, plan.nodes[id].bits, reading, plan); };
  const Grid<Outcome> outcomes =
      weighted_outcomes(map_cells(bound.computed.extents(), one, bound.computed), plan.nodes[reader].own_weight);
  Bound read = proved(outcomes, bound.drift, bound.ideal, bound.norms);
  read.parts = bound.parts;
  if (bound.errors.known())
    read.errors = bound.errors + error_norms({.drift = drifts_in(outcomes), .norms = computed_norms(bound)});
  return read;
}

// An addend in the axes of its sum: each element's own where their axes line up, and otherwise all of them.
Grid<Enclosure> lined_up(const Grid<Enclosure>& values, NodeId view, const Step& step) {
  const Extents seen = step.scope.extents(step.plan.program.nodes[view].shape);
  Shape shape(step.extents.size(), 1);
  if (step.plan.nodes[view].keeps_axes && values.rank() <= std::ssize(seen)) {
    const Shape stored = broadcast(Shape(seen.size(), 1), values.shape());
    const std::vector<int> from = long_axes(seen);
    const std::vector<int> to = long_axes(step.scope.extents(step.node.shape));
    for (size_t i = 0; i < from.size(); ++i) shape[to[i]] = stored[from[i]];
  }
  if (element_count(shape) == values.size()) return values.viewed(step.extents, shape);
  return Grid<Enclosure>::uniform(step.extents, hull_of(values.cells()));
}

Grid<Enclosure> starting_values(const Step& step, const std::map<NodeId, Bound>& bounds) {
  const std::optional<Plan::Addend>& addend = step.facts().addend;
  if (!addend || !bounds.contains(addend->value)) return Grid<Enclosure>::uniform(step.extents, point(0));
  const Grid<Enclosure> values = lined_up(bounds.at(addend->value).computed, addend->sum, step);
  return addend->subtracted ? map_cells(step.extents, std::negate<>(), values) : values;
}

// Gives up the operands' detail where the result would have more cells than the scope admits, and than they do.
void limit_growth(Step& step) {
  const bool is_product = std::holds_alternative<op::Matmul>(step.node.operation);
  if (!is_product && !std::holds_alternative<op::Elementwise>(step.node.operation)) return;
  Shape shape;
  for (const Bound& operand : step.operands) shape = broadcast(shape, operand.computed.shape());
  if (is_product)
    shape = reference::product_shape(step.operands[0].computed.shape(), step.operands[1].computed.shape());
  const auto is_as_large = [&](const Bound& operand) { return operand.computed.size() >= element_count(shape); };
  if (step.scope.admits(shape) || std::any_of(step.operands.begin(), step.operands.end(), is_as_large)) return;
  for (Bound& operand : step.operands) {
    operand = {collapsed(operand.computed), collapsed(operand.ideal), collapsed(operand.drift), operand.norms,
               operand.parts ? std::optional(collapsed(*operand.parts)) : std::nullopt};
  }
}

Grid<Outcome> own_outcomes(const Step& step) {
  const auto each_exact = [&](const auto& rule) { return map_cells(step.extents, rule, step.exact); };
  const auto unchanged = [](const Enclosure& x) { return Outcome{x, {}}; };
  return std::visit(
      Overloaded{
          [](const op::Leaf&) -> Grid<Outcome> { TPCHECK_UNREACHABLE(); },
          [&](const op::Literal&) {
            if (!is_float(step.node.type)) return each_exact(unchanged);
            return each_exact([&](const Enclosure& x) { return or_skipped(rounded(x, {}, step.plan), x); });
          },
          [&](const op::DimValue&) { return each_exact(unchanged); },
          [&](const op::Iota&) { return each_exact(unchanged); },
          [&](const op::Gather&) { return each_exact(exact_unless_undefined); },
          [&](const op::TopK&) { return each_exact(exact_unless_undefined); },
          [&]<class Op>(const Op& operation) {
            if constexpr (reference::Rearrangement<Op>) {
              return each_exact(unchanged);
            } else {
              return permitted(operation, step);
            }
          },
      },
      step.node.operation);
}

// A value that is rounded twice in the same way ends as the first rounding may leave it, so that one's error covers
// both. Probabilities are an exception: their first rounding may come before their division.
bool repeats_rounding(const Step& step) {
  const auto* second = std::get_if<op::Convert>(&step.node.operation);
  if (!second || !is_float(second->rounding.type)) return false;
  const Node& before = step.operand_node(0);
  const auto* first = std::get_if<op::Convert>(&before.operation);
  return first && first->rounding == second->rounding &&
         !std::holds_alternative<op::Normalize>(step.plan.program.nodes[before.operands[0]].operation);
}

Grid<Drift> carried_drift(const Step& step) {
  const auto uniform = [&](const Drift& drift) { return Grid<Drift>::uniform(step.extents, drift); };
  const auto is_exact = [](const Bound& operand) { return hull_of(operand.drift.cells()).is_zero(); };
  if (std::all_of(step.operands.begin(), step.operands.end(), is_exact)) return uniform({});
  return std::visit(
      Overloaded{
          [&](const op::Convert&) { return step.operands[0].drift; },
          [&](const op::Quantize&) { return step.operands[0].drift; },
          [&](const op::Gather& gather) {
            if (!is_exact(step.operands[1])) return uniform(Drift::of(kUnbounded));
            return reference::gather(gather, step.operands[0].drift, step.operands[1].ideal, Drift::of(kUnbounded),
                                     step.extents, step.scope);
          },
          // The k-th largest value is monotone in each element, like the largest.
          [&](const op::TopK& top) {
            return uniform(top.indices ? Drift::of(kUnbounded) : of_selection(hull_of(step.operands[0].drift.cells())));
          },
          [&]<class Op>(const Op& operation) -> Grid<Drift> {
            if constexpr (reference::Rearrangement<Op>) {
              return reference::rearrange(operation, each_operand(step, &Bound::drift), step.extents, step.scope);
            } else if constexpr (requires { carried(operation, step); }) {
              return carried(operation, step);
            } else {
              static_assert(std::same_as<Op, op::Leaf> || std::same_as<Op, op::Literal> ||
                            std::same_as<Op, op::DimValue> || std::same_as<Op, op::Iota>);
              TPCHECK_UNREACHABLE();
            }
          },
      },
      step.node.operation);
}

// Transposed weights are the largest grids of all, so they get no outcomes, and their ideal shares their cells.
bool is_view_without_error(const Step& step) {
  if (!std::holds_alternative<op::Transpose>(step.node.operation)) return false;
  const Bound& x = step.operands[0];
  return x.ideal.cells().data() == x.computed.cells().data() && hull_of(x.drift.cells()).is_zero();
}

// All of a step but its ideal.
Step step_of(const Plan& plan, NodeId id, const std::map<NodeId, Bound>& bounds, const Scope& scope, Extents extents) {
  const Node& node = plan.program.nodes[id];
  Step step = {plan, scope, id, node, std::move(extents)};
  step.operands.reserve(node.operands.size());
  for (int i = 0; i < std::ssize(node.operands); ++i) step.operands.push_back(operand_as_read(plan, id, i, bounds));
  if (scope.cell_limit < kInfinity) limit_growth(step);
  step.start = starting_values(step, bounds);
  step.exact = reference::evaluate(plan.program, node, each_operand(step, &Bound::computed), scope, step.extents);
  return step;
}

std::optional<Grid<Enclosure>> plain_values(const Step& step) {
  const auto of = [&]<class Op>(const Op& operation) -> std::optional<Grid<Enclosure>> {
    if constexpr (reference::Rearrangement<Op>) return step.exact;
    if constexpr (requires { plainly_allowed(operation, step); }) return plainly_allowed(operation, step);
    return std::nullopt;
  };
  return std::visit(of, step.node.operation);
}

}  // namespace

Bound allowed_in_case(const Plan& plan, NodeId id, const std::map<NodeId, Bound>& bounds, const Scope& scope,
                      Extents extents) {
  const Step step = step_of(plan, id, bounds, scope, std::move(extents));
  if (const auto plain = plan.vectors ? plain_values(step) : std::nullopt)
    return {.computed = *plain, .parts = parts_of(step, {})};
  const Grid<Outcome> own = own_outcomes(step);
  return {.computed = allowed_in(own), .parts = parts_of(step, own)};
}

Bound apply(const Plan& plan, NodeId id, const std::map<NodeId, Bound>& bounds, const Scope& scope, Purpose purpose) {
  const Node& node = plan.program.nodes[id];
  if (purpose == Purpose::Case) return allowed_in_case(plan, id, bounds, scope, scope.extents(node.shape));
  Step step = step_of(plan, id, bounds, scope, scope.extents(node.shape));
  if (is_view_without_error(step)) {
    step.ideal = step.exact;
    return {step.exact, step.exact, Grid<Drift>::uniform(step.extents, {}), ideal_norms(step), parts_of(step, {})};
  }

  step.ideal = reference::evaluate(plan.program, node, each_operand(step, &Bound::ideal), scope);
  step.ideal = ideal_within_norms(step);
  const Implied implied = implied_by_graph(step);
  const auto narrowed = [&](const Enclosure& x) { return intersection(x, implied.range); };
  if (implied.narrows()) step.ideal = map_cells(step.extents, narrowed, step.ideal);
  const Gain gain = gain_of(step);
  const RowNorms norms = implied.norms.known() ? implied.norms : ideal_norms(step, gain);
  const Grid<Outcome> own = weighted_outcomes(own_outcomes(step), repeats_rounding(step) ? 0 : step.facts().own_weight);
  Bound bound = proved(own, weighted(carried_drift(step), step.facts().carried_weight), step.ideal, norms);
  bound.parts = parts_of(step, own);
  follow_held(step, own, bound);
  follow_spelled_norm(step, bounds, bound);
  const auto* quantize = std::get_if<op::Quantize>(&node.operation);
  bound.errors = quantize ? quantized_errors(*quantize, step) : followed_errors(step, own, bound, gain);
  return bound;
}

Grid<Drift> weighted(const Grid<Drift>& drifts, double weight) {
  const auto one = [&](const Drift& drift) { return scaled(drift, weight); };
  return weight == 1 ? drifts : map_cells(drifts.extents(), one, drifts);
}

Bound leaf_bound(const Grid<Enclosure>& stored, const std::optional<Grid<Enclosure>>& original) {
  if (!original) return {stored, stored, Grid<Drift>::uniform(stored.extents(), {})};
  const auto distance = [](const Enclosure& x, const Enclosure& ideal) { return Drift::of(farthest(x, ideal)); };
  return {stored, *original, map_cells(stored.extents(), distance, stored, *original)};
}

}  // namespace tpcheck::rules
