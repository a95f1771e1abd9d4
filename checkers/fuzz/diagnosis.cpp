#include "checkers/fuzz/diagnosis.h"

#include <fmt/format.h>

#include "checkers/fuzz/blame.h"
#include "checkers/fuzz/weaker_plan.h"
#include "device/arithmetic.h"

namespace tpcheck {
namespace {

std::string verdict_of(const WeakerPlan& plan, bool has_other_cases, bool is_rounding) {
  if (plan.is_erratic) return "another run on the same inputs was right: suspect a race, or memory that is not set";
  if (plan.declarations.empty()) {
    return fmt::format("no {}{} it", is_rounding ? "declaration" : "precision",
                       plan.is_exhaustive ? " explains" : " that was tried explains");
  }
  const std::string declarations = fmt::format("{}", fmt::join(plan.declarations, " and "));
  if (plan.is_vacuous) return fmt::format("only {} explains it, and that would permit almost any result", declarations);
  if (plan.overflows) return fmt::format("it keeps to the plan with {}, but that plan overflows", declarations);
  return fmt::format("{} passes with {}", has_other_cases ? "it" : "this case", declarations);
}

bool holds_fp8(const Node& node) {
  const auto* quantize = std::get_if<op::Quantize>(&node.operation);
  return node.type == Scalar::E4M3 || node.type == Scalar::E5M2 || (quantize && !has_integer_codes(quantize->encoding));
}

}  // namespace

void diagnose(const Diagnostics& diagnostics, const Case& first, Exhibit& exhibit) {
  const Plan& plan = diagnostics.plan;
  const Trial& trial = exhibit.trial;
  Finding& finding = exhibit.finding;
  if (trial.input.far_sizes) {
    finding.details.emplace_back("cause", "it takes a buffer of over 2^31 bytes, so an offset likely wraps at 32 bits");
    if (trial.judgement.wrong) finding.details.emplace_back("note", "the wrong element is a far one that repeats this");
    return;
  }
  const bool is_of_value = finding.kind == FindingKind::OutsidePlan || finding.kind == FindingKind::NonFinite;
  if (!plan.any_kernel() || !is_of_value) return;
  Blame found = blame(plan, diagnostics.target, exhibit);
  const std::string deed = fmt::format("{} {}", to_string(found.line), found.deed);
  // Where the plan itself overflows, the finding stays at the range.
  if (trial.judgement.within_plan) {
    if (!found.deed.empty()) finding.details.emplace_back("kernel", deed);
    return;
  }
  if (!found.was_watched) found.roundings = {{Scalar::F16}, {Scalar::TF32}, {Scalar::BF16}};
  Habits habits = {.were_seen = found.was_watched,
                   .roundings = found.roundings,
                   .sum_roundings = found.sum_roundings,
                   .nearest_types = found.nearest_types,
                   .approximations = found.approximations,
                   .may_use_fp8_unit = std::ranges::any_of(plan.program.nodes, holds_fp8)};
  if (!plan.program.allows(Approximation::Tanh) && (!found.was_watched || trial.choices.contains("tanh.approx")))
    habits.approximations.emplace("tanh.approx");
  for (const TensorDecl& tensor : plan.program.tensors) {
    habits.tensor_types.insert(tensor.type.type);
    if (tensor.role == Role::Scratch) habits.scratch_types.insert(tensor.type.type);
  }
  std::vector<Fault> faults = {{trial.input, trial.judgement.wrong}};
  if (first.origin != trial.input.origin) faults.push_back({first});
  const WeakerPlan weaker = weaker_plan({.program = plan.program,
                                         .parsing = diagnostics.parsing,
                                         .target = diagnostics.target,
                                         .faults = std::move(faults),
                                         .probes = diagnostics.probes,
                                         .habits = std::move(habits)});
  const bool is_placed = !found.deed.empty() && !(found.is_doubtful && weaker.declarations.empty());
  const std::string verdict = verdict_of(weaker, !diagnostics.probes.empty(), is_placed && !found.roundings.empty());
  if (!is_placed) {
    finding.details.emplace_back("cause", verdict);
    return;
  }
  finding.details.emplace_back("cause", fmt::format("{}; {}", deed, verdict));
  finding.details.emplace_back(kProgramLabel, to_string(finding.source));
  finding.source = found.line;
}

}  // namespace tpcheck
