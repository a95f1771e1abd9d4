#include "checkers/rules/element.h"
#include "checkers/rules/plain_rounding.h"
#include "checkers/rules/rounding.h"

namespace tpcheck::rules {
namespace {

// Probabilities may be rounded before they are divided by their sum S, and S may be the sum of the rounded ones. Each
// is a relative error of one unit. S is at least 1, so dividing does not enlarge an underflow, and the underflows of n
// terms change S relatively by n times that at most.
Drift early_rounding(const Rounding& rounding, int64_t length) {
  const Mag underflow = underflow_error(rounding);
  const Drift of_units = Drift::of(underflow, compounded(unit_roundoff(rounding) * 2));
  return then(of_units, Drift::of(0, underflow * static_cast<double>(length - 1)));
}

// The rule of one Convert step, for each element.
auto conversion(const op::Convert& operation, const Step& step) {
  const Rounding& rounding = operation.rounding;
  // The operation that made a value has already counted rounding it to f32.
  const bool counted = rounding == Rounding{} && !step.operand_facts(0).wide;
  const bool may_be_early = may_round_early(step.plan, step.node) && !counted;
  const Drift early = may_be_early ? early_rounding(rounding, step.extents.back().hi) : Drift{};

  const bool between_integers = !is_float(step.operand_node(0).type) && !is_float(rounding.type);
  const bool may_wrap = between_integers && rounding.type != Scalar::Bool && !rounding.saturate;
  // The enclosure of a large i64 reaches beyond the type, though the value cannot.
  const bool changes_nothing =
      between_integers && step.operand_facts(0).stored && step.operand_node(0).type == rounding.type;
  return [=, &step](const Enclosure& x) {
    if (may_be_early) return with_sign_of(x, {widened(x, early), early.within(magnitude(x))});
    if (changes_nothing) return exact_unless_undefined(x);
    // An integer whose own rounding was skipped is not whole yet.
    const bool wraps = may_wrap && x.quantum >= 0;
    Outcome outcome = wraps ? wrapped(x, rounding.type) : rounded(x, rounding, step.plan, step.operand_facts(0).bits);
    if (counted && outcome.drift.absolute.bounded()) outcome.drift = {};
    return operation.stored || (wraps && step.facts().wraps) ? outcome : or_skipped(outcome, x);
  };
}

}  // namespace

Outcome integer_result(const Enclosure& exact, const Step& step) {
  const Outcome outcome = wrapped(exact, step.node.type);
  return step.facts().wraps ? outcome : or_skipped(outcome, with_specials(exact, kNoSpecial));
}

Outcome conversion_result(const Enclosure& x, const Step& step) {
  return conversion(std::get<op::Convert>(step.node.operation), step)(x);
}

Grid<Outcome> permitted(const op::Convert& operation, const Step& step) {
  return map_cells(step.extents, conversion(operation, step), step.exact);
}

}  // namespace tpcheck::rules
