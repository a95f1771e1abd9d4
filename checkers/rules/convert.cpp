#include "checkers/rules/element.h"
#include "checkers/rules/plain.h"
#include "checkers/rules/plain_outcomes.h"
#include "checkers/rules/rounding.h"

namespace tpcheck::rules {
namespace {

// The operation that made a value has already counted rounding it to f32.
bool is_counted(const op::Convert& operation, const Step& step) {
  return operation.rounding == Rounding{} && !step.operand_facts(0).wide;
}

// Whether the node rounds probabilities, which a user's kernel may do before it divides them.
bool may_round_early(const op::Convert& operation, const Step& step) {
  const auto* normalize = std::get_if<op::Normalize>(&step.operand_node(0).operation);
  return step.plan.any_kernel() && !operation.stored && is_float(operation.rounding.type) && normalize != nullptr &&
         normalize->kind == op::Normalize::Kind::Softmax && !is_counted(operation, step);
}

// Probabilities may be rounded before they are divided by their sum S, and S may be the sum of the rounded ones. Each
// is a relative error of one unit. S is at least 1, so dividing does not enlarge an underflow, and the underflows of n
// terms change S relatively by n times that at most.
Drift early_rounding(const Rounding& rounding, const Step& step) {
  const int64_t length = step.scope.extents(step.node.shape).back().hi;
  const Mag underflow = underflow_error(rounding);
  const Drift of_units = Drift::of(underflow, compounded(unit_roundoff(rounding) * 2));
  return then(of_units, Drift::of(0, underflow * static_cast<double>(length - 1)));
}

// The rule of one Convert step, for each element.
auto conversion(const op::Convert& operation, const Step& step) {
  const Rounding& rounding = operation.rounding;
  const bool counted = is_counted(operation, step);
  const bool may_be_early = may_round_early(operation, step);
  const Drift early = may_be_early ? early_rounding(rounding, step) : Drift{};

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

std::optional<Grid<Enclosure>> plainly_allowed(const op::Convert& operation, const Step& step) {
  const bool is_early = may_round_early(operation, step);
  const PlainError early = {.drift = is_early ? early_rounding(operation.rounding, step) : Drift{},
                            .signed_from = -kInfinity};
  if (is_early ? early.drift.relative > 1 : !is_plain(operation.rounding)) return std::nullopt;
  const PlainRounding how = {step.node.type, !operation.stored, false,
                             !operation.stored && !operation.rounding.saturate};
  const auto in_lanes = [&](int64_t, Enclosures x, Enclosure* results) {
    return is_early ? approximate_each(x, x, early, results) : round_each(x, how, results);
  };
  const auto one = conversion(operation, step);
  return map_plainly(step.exact, in_lanes, [&](int64_t i) { return one(step.exact[i]).allowed; });
}

Grid<Outcome> permitted(const op::Convert& operation, const Step& step) {
  return map_cells(step.extents, conversion(operation, step), step.exact);
}

}  // namespace tpcheck::rules
