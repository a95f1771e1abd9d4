#include "checkers/rules/families.h"
#include "checkers/rules/rounding.h"

namespace tpcheck::rules {
namespace {

bool is_softmax(const Node& node) {
  const auto* normalize = std::get_if<op::Normalize>(&node.operation);
  return normalize && normalize->kind == op::Normalize::Kind::Softmax;
}

}  // namespace

Outcome integer_result(const Enclosure& exact, const Step& step) {
  const Outcome outcome = wrapped(exact, step.node.type);
  return step.facts().wraps ? outcome : or_skipped(outcome, with_specials(exact, kNoSpecial));
}

Grid<Outcome> permitted(const op::Convert& operation, const Step& step) {
  const Rounding& rounding = operation.rounding;
  const bool cuts = !is_float(step.operand_node(0).type) && !is_float(rounding.type) && rounding.type != Scalar::Bool &&
                    !rounding.saturate;
  // The operation that made a value has already counted rounding it to f32.
  const bool counted = rounding == Rounding{} && !step.operand_facts(0).wide;
  // Probabilities may be rounded before they are divided by their sum, and the sum may be of the rounded ones. Each
  // is a relative error of one unit; the sum is at least 1, so dividing does not enlarge an underflow.
  const bool early = step.plan.any_kernel() && !operation.stored && is_float(rounding.type) && !counted &&
                     is_softmax(step.operand_node(0));
  const Drift early_drift = Drift::of(underflow_error(rounding), compounded(unit_roundoff(rounding) * 2));
  const auto one = [&](const Enclosure& x) -> Outcome {
    if (early) return {restricted(widened(x, early_drift), 0, kInfinity), early_drift.within(magnitude(x))};
    // An integer whose own rounding was skipped is not whole yet.
    Outcome outcome = cuts && x.quantum >= 0 ? wrapped(x, rounding.type)
                                             : rounded(x, rounding, step.plan, step.operand_facts(0).bits);
    if (counted && outcome.drift.absolute.bounded()) outcome.drift = {};
    return operation.stored || (cuts && step.facts().wraps && x.quantum >= 0) ? outcome : or_skipped(outcome, x);
  };
  return map_cells(step.extents, one, step.exact);
}

}  // namespace tpcheck::rules
