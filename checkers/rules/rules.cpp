#include "checkers/rules/rules.h"

#include "checkers/rules/families.h"
#include "checkers/rules/rounding.h"
#include "checkers/rules/row_norms.h"
#include "core/overloaded.h"
#include "reference/evaluate.h"
#include "reference/layout.h"
#include "reference/matmul.h"
#include "reference/walk.h"

namespace tpcheck::rules {
namespace {

const Drift kUnknown = Drift::of(kUnbounded);

// Joins an operation's own error to the one it carries. The computed range and the error then narrow each other.
Outcome settled(const Outcome& own, const Drift& carried, const Enclosure& ideal) {
  if (may_be(own.allowed, kNotANumber) || may_be(ideal, kNotANumber)) return {own.allowed, kUnknown};
  Drift drift = then(carried, own.drift);
  drift.absolute = min(drift.absolute, farthest(own.allowed, ideal));
  // A relative bound says nothing of an infinite result.
  if (!drift.floor.bounded() || !drift.relative.bounded()) drift = Drift::of(drift.absolute);
  drift = drift.within(magnitude(ideal));
  if (!drift.absolute.bounded()) return {own.allowed, drift};
  return {intersection(own.allowed, widened(ideal, drift)), drift};
}

Grid<Enclosure> allowed_in(const Grid<Outcome>& outcomes) {
  return map_cells(
      outcomes.extents(), [](const Outcome& outcome) { return outcome.allowed; }, outcomes);
}

Bound proved(const Grid<Outcome>& own, const Grid<Drift>& carried, const Grid<Enclosure>& ideal,
             const RowNorms& norms) {
  const Grid<Outcome> outcomes = map_cells(own.extents(), settled, own, carried, ideal);
  const Grid<Drift> drift = map_cells(
      own.extents(), [](const Outcome& outcome) { return outcome.drift; }, outcomes);
  return {allowed_in(outcomes), ideal, drift, norms};
}

// How an operation reads a float operand, or an integer that it treats as one.
struct Reading {
  bool narrows = false;  // It may round a wider value to f32 first.
  bool flushes = false;  // Under `math fast`, it may take a subnormal for zero.
};

Reading reading_of(const Program& program, const Node& node, size_t operand) {
  const auto has_float = [&] {
    return is_float(node.type) || std::any_of(node.operands.begin(), node.operands.end(),
                                              [&](NodeId id) { return is_float(program.nodes[id].type); });
  };
  const auto adding = [&](const op::Accumulation& accumulation) {
    return Reading{has_float() && accumulation.acc.type != Scalar::F64, true};
  };
  return std::visit(
      Overloaded{
          [&](const op::Convert& convert) {
            const Scalar type = convert.rounding.type;
            const bool through_f32 = is_float(type) && format_of(type).precision < format_of(Scalar::F32).precision;
            const bool with_f64 = (type == Scalar::F64) != (program.nodes[node.operands[0]].type == Scalar::F64);
            return Reading{through_f32, type == Scalar::Bool || with_f64};
          },
          [&](const op::Elementwise& elementwise) {
            if (elementwise.function == op::Function::Where)
              return operand == 0 ? Reading{false, true} : Reading{is_float(node.type), false};
            return Reading{has_float(), true};
          },
          [&](const op::Reduce& reduce) {
            return reduce.kind == op::Reduce::Kind::LogSumExp ? Reading{true, true} : adding(reduce.accumulation);
          },
          [&](const op::Matmul& matmul) { return adding(matmul.accumulation); },
          [](const op::Normalize&) {
            return Reading{true, true};
          },
          [&](const op::TopK&) {
            return Reading{has_float(), true};
          },
          [&](const op::Concat&) {
            return Reading{node.type == Scalar::F32, false};
          },
          [](const auto&) { return Reading{}; },
      },
      node.operation);
}

Bound as_read(const Bound& bound, Reading reading, const Plan::NodePlan& facts, const Plan& plan) {
  const bool narrows = reading.narrows && facts.wide;
  const bool flushes = reading.flushes && plan.fast();
  const auto changes = [&](const Enclosure& x) {
    return (narrows && !(holds(Scalar::F32, x.quantum, magnitude(x)) && magnitude(x) < 0x1p127)) ||
           (flushes && may_be_subnormal(x));
  };
  const auto cells = bound.computed.cells();
  if ((!narrows && !flushes) || std::none_of(cells.begin(), cells.end(), changes)) return bound;
  const auto one = [&](const Enclosure& x) {
    const Outcome outcome = narrows ? or_skipped(rounded(x, {}, plan, facts.bits), x) : Outcome{x, {}};
    return flushes ? or_flushed(outcome) : outcome;
  };
  const Grid<Outcome> outcomes = map_cells(bound.computed.extents(), one, bound.computed);
  return bound.tracks_error() ? proved(outcomes, bound.drift, bound.ideal, bound.norms) : Bound{allowed_in(outcomes)};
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
    operand = {collapsed(operand.computed), collapsed(operand.ideal), collapsed(operand.drift), operand.norms};
  }
}

template <class T>
std::vector<Grid<T>> each_operand(const Step& step, Grid<T> Bound::*grid) {
  std::vector<Grid<T>> grids;
  grids.reserve(step.operands.size());
  for (const Bound& operand : step.operands) grids.push_back(operand.*grid);
  return grids;
}

Grid<Outcome> own_outcomes(const Step& step) {
  const auto each_exact = [&](const auto& rule) { return map_cells(step.extents, rule, step.exact); };
  const auto unless_undefined = [](const Enclosure& x) {
    return may_be(x, kNotANumber) ? unrestricted() : Outcome{x, {}};
  };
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
          [&](const op::Gather&) { return each_exact(unless_undefined); },
          [&](const op::TopK&) { return each_exact(unless_undefined); },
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

Grid<Drift> carried_drift(const Step& step) {
  const auto uniform = [&](const Drift& drift) { return Grid<Drift>::uniform(step.extents, drift); };
  const auto is_exact = [](const Bound& operand) { return hull_of(operand.drift.cells()).is_zero(); };
  if (std::all_of(step.operands.begin(), step.operands.end(), is_exact)) return uniform({});
  return std::visit(
      Overloaded{
          [&](const op::Convert&) { return step.operands[0].drift; },
          [&](const op::Gather& gather) {
            if (!is_exact(step.operands[1])) return uniform(kUnknown);
            return reference::gather(gather, step.operands[0].drift, step.operands[1].ideal, kUnknown, step.extents,
                                     step.scope);
          },
          // The k-th largest value is monotone in each element, like the largest.
          [&](const op::TopK& top) {
            return uniform(top.indices ? kUnknown : of_selection(hull_of(step.operands[0].drift.cells())));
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

}  // namespace

Bound apply(const Plan& plan, NodeId id, const std::map<NodeId, Bound>& bounds, const Scope& scope, Purpose purpose) {
  const Node& node = plan.program.nodes[id];
  Step step = {plan, scope, id, node, scope.extents(node.shape), operands_of(node, bounds)};
  for (size_t i = 0; i < step.operands.size(); ++i) {
    step.operands[i] = as_read(step.operands[i], reading_of(plan.program, node, i), plan.nodes[node.operands[i]], plan);
  }
  limit_growth(step);
  if (const auto addend = step.facts().addend; addend && bounds.contains(*addend)) {
    step.addend = hull_of(bounds.at(*addend).computed.cells());
  }
  step.exact = reference::evaluate(node, each_operand(step, &Bound::computed), scope);
  if (purpose == Purpose::Case) return {allowed_in(own_outcomes(step))};

  step.ideal = reference::evaluate(node, each_operand(step, &Bound::ideal), scope);
  step.ideal = ideal_within_norms(step);
  return proved(own_outcomes(step), carried_drift(step), step.ideal, ideal_norms(step));
}

Bound leaf_bound(const Grid<Enclosure>& stored, const std::optional<Grid<Enclosure>>& original) {
  if (!original) return {stored, stored, Grid<Drift>::uniform(stored.extents(), {})};
  const auto distance = [](const Enclosure& x, const Enclosure& ideal) { return Drift::of(farthest(x, ideal)); };
  return {stored, *original, map_cells(stored.extents(), distance, stored, *original)};
}

}  // namespace tpcheck::rules
