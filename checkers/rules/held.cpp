// A cache or a ring stores most of its old values again at each step. They are already of its type, so they lose
// nothing more, and only the new values pay for the rounding. The error of each element is then one or the other's.
#include "checkers/rules/held.h"

#include "reference/layout.h"

namespace tpcheck::rules {
namespace {

Mag largest_error(const Bound& bound) { return hull_of(bound.drift.cells()).absolute; }

// The operands whose elements become the result's, by a choice that has no error.
std::span<const Bound> sources_of(const Step& step) {
  const std::span<const Bound> all = step.operands;
  const auto of = [&]<class Op>(const Op&) -> std::span<const Bound> {
    if (reference::Rearrangement<Op> || std::same_as<Op, op::Convert>) return all;
    if (std::same_as<Op, op::Gather> && largest_error(all[1]) == 0) return all.first(1);
    if (is_function(step.node, {op::Function::Where}) && largest_error(all[0]) == 0) return all.subspan(1);
    return {};
  };
  return std::visit(of, step.node.operation);
}

}  // namespace

Held held_by(const TensorDecl& state, const Bound& bound) { return {state.type.type, largest_error(bound), 0}; }

void follow_held(const Step& step, const Grid<Outcome>& own, Bound& bound) {
  const std::span<const Bound> sources = sources_of(step);
  const auto first = std::ranges::find_if(sources, [](const Bound& source) { return source.held.has_value(); });
  if (first == sources.end() || !largest_error(bound).bounded()) return;
  Held held = {first->held->type};
  for (const Bound& source : sources) {
    const bool is_alike = source.held && source.held->type == held.type;
    held.error = max(held.error, is_alike ? source.held->error : 0);
    held.of_others = max(held.of_others, is_alike ? source.held->of_others : largest_error(source));
  }
  const Mag added = hull_of(own.cells()).drift.absolute;
  const bool converts = std::holds_alternative<op::Convert>(step.node.operation);
  if (!added.bounded() || (added > 0 && !(converts && step.node.type == held.type))) return;
  held.of_others += added;
  const auto lowered = [most = max(held.error, held.of_others)](const Drift& drift) {
    return Drift{min(drift.absolute, most), drift.floor, drift.relative};
  };
  bound.drift = map_cells(bound.drift.extents(), lowered, bound.drift);
  bound.held = held;
}

}  // namespace tpcheck::rules
