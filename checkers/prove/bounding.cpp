#include "checkers/prove/bounding.h"

#include "checkers/rules/block_leaf.h"
#include "checkers/rules/copied_blocks.h"
#include "checkers/rules/element.h"
#include "checkers/rules/held.h"
#include "checkers/rules/parts.h"
#include "checkers/rules/record.h"
#include "checkers/rules/rounding.h"
#include "checkers/rules/rules.h"
#include "core/overloaded.h"
#include "numeric/random.h"
#include "program/record.h"
#include "program/values.h"
#include "reference/evaluate.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

using rules::common;

constexpr double kMostDrawn = 0x1p24;
constexpr double kCellsPerRotation = 20;  // Its angle comes from a power in high precision.

// The values of a type within a range whose ends it holds.
Enclosure values_in(Range range, Scalar type) {
  const Format& format = format_of(type);
  const int specials = (range.lo == -kInfinity ? kMinusInfinity : 0) | (range.hi == kInfinity ? kPlusInfinity : 0);
  // An i64 may lie beyond the double that stands for its range's end.
  const auto outward = [&](double end, double (*next)(double)) {
    return type == Scalar::I64 && std::abs(end) >= 0x1p53 ? next(end) : end;
  };
  const Enclosure reals = between(outward(std::max(range.lo, format.lowest), next_down),
                                  outward(std::min(range.hi, format.highest), next_up));
  return between(reals.lo, reals.hi, has_reals(reals) ? spacing_exponent(type, mignitude(reals)) : 0, specials);
}

bool is_fixed(const Formula& formula, const Program& program) {
  const Range all = formula.range(whole_box(program));
  const Range one = formula.range(box_of(program.largest_sizes()));
  return all.lo == one.lo && all.hi == one.hi;
}

// Random values are clipped to their range, so they change with the sizes if it does.
bool has_fixed_range(const TensorDecl& tensor, const Program& program) {
  return !tensor.range || (is_fixed(tensor.range->lo, program) && is_fixed(tensor.range->hi, program));
}

// Holds a param's values without making them.
Range data_range(const TensorDecl& tensor, Range declared) {
  const Scalar type = tensor.type.type;
  const auto clipped = [&](double lo, double hi) {
    return Range{std::clamp(round_to(lo, type, Direction::Down), declared.lo, declared.hi),
                 std::clamp(round_to(hi, type, Direction::Up), declared.lo, declared.hi)};
  };
  if (type == Scalar::Bool || tensor.blocks || !tensor.data) return declared;
  return std::visit(Overloaded{
                        [&](const data::Constant& constant) {
                          const double value =
                              round_to(constant.value, type, direction_of(tensor.type), tensor.type.saturate);
                          return Range{value, value};
                        },
                        [&](const data::Uniform& uniform) { return clipped(uniform.lo, uniform.hi); },
                        [&](const data::Normal& normal) {
                          const double reach = Random::kNormalLimit * normal.deviation;
                          return clipped(normal.mean - reach, normal.mean + reach);
                        },
                        [&](const auto&) { return declared; },
                    },
                    *tensor.data);
}

Bound leaf_bound(const Program& program, int index, const Constants& constants, const Region& region,
                 const Scope& scope) {
  const TensorDecl& tensor = program.tensors[index];
  if (const auto values = constants.find(index); values != constants.end()) {
    const data::Load* load = tensor.loaded();
    if (!load || load->original.bytes().data() == load->stored.bytes().data())
      return rules::leaf_bound(reference::enclose(values->second), std::nullopt);
    return rules::leaf_bound(reference::enclose(values->second), reference::enclose(load->original));
  }
  const Extents extents = scope.extents(tensor.shape);
  Range range = value_range(tensor, scope.box);
  if (!tensor.varies()) {
    if (has_fixed_range(tensor, program)) range = data_range(tensor, range);
  } else if (const auto part = region.inputs.find(index); part != region.inputs.end()) {
    // Where the part misses the range at these sizes, any of the range will do.
    range = {std::clamp(part->second.lo, range.lo, range.hi), std::clamp(part->second.hi, range.lo, range.hi)};
  }
  return rules::leaf_bound(Grid<Enclosure>::uniform(extents, values_in(range, tensor.type.type)), std::nullopt);
}

// A bound over all sizes has one cell along each axis whose length varies, so it serves for any part of them.
Bound at_extents(const Bound& bound, const Extents& extents) {
  const auto viewed = [&](const auto& grid) { return grid.viewed(extents, grid.shape()); };
  return {.computed = viewed(bound.computed),
          .ideal = viewed(bound.ideal),
          .drift = viewed(bound.drift),
          .norms = bound.norms,
          .errors = bound.errors};
}

// A `given` holds the rounded ideal of its expression, as the reference's narrowest enclosure has it, and any bits
// where that is undefined. Rounding moves each element by at most u times itself, or by an underflow.
Bound structured_bound(const Plan& plan, const TensorDecl& tensor, const Bound& expression) {
  constexpr double kWidthOfReference = 0x1p-45;

  Plan limited = plan;
  limited.overflows = true;
  const Format& format = format_of(tensor.type.type);
  const auto one = [&](const Enclosure& ideal) {
    const Enclosure values = rules::rounded(ideal, tensor.type, limited).allowed;
    if (!may_be(ideal, kNotANumber) && !may_be(values, kNotANumber)) return values;
    return hull(values_in({format.lowest, format.highest}, tensor.type.type), nothing(kAnySpecial));
  };
  Bound bound = rules::leaf_bound(map_cells(expression.ideal.extents(), one, expression.ideal), std::nullopt);
  if (const RowNorms& norms = expression.norms;
      norms.known() && format.is_float && is_finite(hull_of(bound.ideal.cells()))) {
    const Mag length = static_cast<double>(bound.ideal.extents()[norms.axis].hi);
    const Mag underflow = rules::underflow_error(tensor.type);
    bound.norms = norms * (1 + rules::unit_roundoff(tensor.type) + kWidthOfReference) +
                  RowNorms{norms.axis, length * underflow, sqrt(length) * underflow};
  }
  return bound;
}

Bound given_bound(const Plan& plan, int index, const Givens& givens, const Region& region, const Scope& scope) {
  const TensorDecl& tensor = plan.program.tensors[index];

  if (const auto state = givens.states.find(index); state != givens.states.end()) {
    Bound bound = at_extents(state->second, scope.extents(tensor.shape));
    if (!tensor.blocks) bound.held = rules::held_by(tensor, bound);
    return bound;
  }
  Bound bound = leaf_bound(plan.program, index, givens.constants, region, scope);
  if (is_recorded(plan.program, tensor)) bound = rules::recorded(bound, tensor.type.type, plan);
  const NodeId leaf = tensor.role == Role::State ? tensor.start : tensor.node;
  bound.drift = rules::weighted(bound.drift, plan.nodes[leaf].own_weight);
  return bound;
}

// Adds what a block format says of a Leaf. A state holds its first blocks, and then those that steps store.
Bound with_blocks(const Plan& plan, int index, const Constants& constants, Bound values) {
  const TensorDecl& tensor = plan.program.tensors[index];
  if (!tensor.blocks) return values;
  if (tensor.role != Role::State) {
    return constants.contains(index) ? rules::with_stored_blocks(constants.at(index), std::move(values), plan)
                                     : rules::with_any_blocks(tensor, std::move(values), plan);
  }
  std::set<int> others = plan.any_kernel() ? rules::sources_of_blocks(plan.program, tensor.node) : std::set<int>();
  others.erase(index);
  if (!others.empty()) return rules::with_foreign_blocks(*tensor.blocks, std::move(values), plan);
  Bound bound = rules::with_any_blocks(tensor, values, plan);
  if (constants.contains(index)) {
    const Parts first = *rules::with_stored_blocks(constants.at(index), std::move(values), plan).parts;
    bound.parts = rules::hull(*bound.parts, first);
  }
  return bound;
}

// `structured` keeps the bound of each `given`, whose expression may read others.
Bounding bound_nodes(const Plan& plan, const Givens& givens, const Region& region, const std::vector<NodeId>& nodes,
                     std::map<int, Bound>& structured) {
  const Scope scope = {region.box(plan.program), kMostCells};
  Bounding result;
  const auto of_leaf = [&](NodeId id, int index) {
    const TensorDecl& tensor = plan.program.tensors[index];
    if (!tensor.is_structured() || tensor.blocks) return given_bound(plan, index, givens, region, scope);
    if (!structured.contains(index)) {
      const Bounding expression = bound_nodes(plan, givens, region, {tensor.definition}, structured);
      result.costs[id] += expression.cost();
      structured[index] = structured_bound(plan, tensor, expression.bounds.at(tensor.definition));
    }
    return structured.at(index);
  };
  result.bounds = walk<Bound>(plan.program, nodes, [&](NodeId id, const auto& bounds) {
    const auto* leaf = std::get_if<op::Leaf>(&plan.program.nodes[id].operation);
    Bound bound = leaf ? of_leaf(id, leaf->tensor) : rules::apply(plan, id, bounds, scope, rules::Purpose::Proof);
    if (leaf) bound = with_blocks(plan, leaf->tensor, givens.constants, std::move(bound));
    if (const auto ceiling = givens.ceilings.find(id); ceiling != givens.ceilings.end())
      bound = within(std::move(bound), at_extents(ceiling->second, scope.extents(plan.program.nodes[id].shape)));
    result.facts[id] = {hull_of(bound.computed.cells()), hull_of(bound.drift.cells()).absolute.value};
    const bool rotates = std::holds_alternative<op::Rope>(plan.program.nodes[id].operation);
    result.costs[id] += kCellsPerNode + static_cast<double>(bound.computed.size()) * (rotates ? kCellsPerRotation : 1);
    return bound;
  });
  return result;
}

}  // namespace

double Bounding::cost() const {
  double sum = 0;
  for (const auto& entry : costs) sum += entry.second;
  return sum;
}

double Bounding::cost_up_to(const Program& program, const std::vector<NodeId>& nodes) const {
  double sum = 0;
  for (const NodeId id : schedule(program, nodes)) sum += costs.at(id);
  return sum;
}

Bound within(Bound bound, const Bound& ceiling) {
  const Extents extents = bound.computed.extents();
  const auto one = [](const Enclosure& computed, const Enclosure& its_ceiling, const Enclosure& ideal, Drift drift,
                      const Drift& most) {
    const Enclosure values = common(computed, its_ceiling);
    drift.absolute = min(min(drift.absolute, most.absolute), farthest(values, ideal));
    drift = drift.within(magnitude(ideal));
    return Outcome{drift.absolute.bounded() ? common(values, widened(ideal, drift)) : values, drift};
  };
  const Grid<Enclosure> ideal = map_cells(extents, common, bound.ideal, ceiling.ideal);
  const Grid<Outcome> outcomes =
      map_cells(extents, one, bound.computed, ceiling.computed, ideal, bound.drift, ceiling.drift);
  bound.computed = rules::allowed_in(outcomes);
  bound.ideal = expanded(ideal, outcomes.shape());
  bound.drift = map_cells(
      extents, [](const Outcome& outcome) { return outcome.drift; }, outcomes);
  if (ceiling.norms.known()) {
    bound.norms = tighter(ceiling.norms, bound.norms.along(ceiling.norms.axis));
    bound.errors = tighter(bound.errors.along(ceiling.norms.axis), ceiling.errors.along(ceiling.norms.axis));
  }
  return bound;
}

void add_ceilings(Ceilings& ceilings, const Ceilings& more) {
  for (const auto& [node, ceiling] : more) {
    const auto [known, is_new] = ceilings.emplace(node, ceiling);
    if (!is_new) known->second = within(known->second, ceiling);
  }
}

Constants constants_of(const Program& program) {
  Constants constants;
  const Sizes sizes = program.largest_sizes();
  for (int i = 0; i < std::ssize(program.tensors); ++i) {
    const TensorDecl& tensor = program.tensors[i];
    if ((tensor.role != Role::Param && tensor.role != Role::State) || tensor.varies() ||
        std::holds_alternative<data::Constant>(*tensor.data))
      continue;
    const bool is_written = tensor.loaded() || std::holds_alternative<data::List>(*tensor.data);
    double elements = 1;
    for (const Formula& length : tensor.shape)
      elements *= is_fixed(length, program) ? static_cast<double>(length.integer(sizes)) : kInfinity;
    if (!is_written && (elements > kMostDrawn || !has_fixed_range(tensor, program))) continue;
    constants[i] = data_values(tensor, sizes, 0);
  }
  return constants;
}

Bounding bound_region(const Plan& plan, const Givens& givens, const Region& region, const std::vector<NodeId>& nodes) {
  std::map<int, Bound> structured;
  return bound_nodes(plan, givens, region, nodes, structured);
}

}  // namespace tpcheck
