#include "checkers/commands/trial.h"

namespace tpcheck {
namespace {

// For the reference's second tier. A measure must be decided; a probe only might find something.
constexpr int64_t kMeasureEffort = 30'000'000;
constexpr int64_t kProbeEffort = 50'000;

}  // namespace

bool has_measures(const Program& program) {
  return std::any_of(program.claims.begin(), program.claims.end(),
                     [](const Claim& claim) { return claim.method == Claim::Method::Measure; });
}

Trial assess(const Plan& plan, Case input, RunResult result, bool is_measured) {
  const Program& program = plan.program;
  Trial trial = {.input = std::move(input),
                 .is_measured = is_measured,
                 .finished = result.findings.empty(),
                 .choices = std::move(result.choices)};
  if (!trial.finished) {
    trial.judgement = {.findings = std::move(result.findings), .within_plan = false};
    return trial;
  }

  for (const auto& entry : trial.input.ideals) trial.is_covered &= !program.tensors[entry.first].varies();
  std::map<int, Tensor> seen;
  std::vector<NodeId> nodes;
  for (const int i : program.subjects()) {
    const TensorDecl& tensor = program.tensors[i];
    if (const auto* leaf = std::get_if<op::Leaf>(&program.nodes[tensor.node].operation))
      seen[i] = trial.input.values.at(leaf->tensor);
    if (result.values.contains(tensor.node)) seen[i] = result.values.at(tensor.node);
    if (seen.contains(i)) nodes.push_back(tensor.node);
  }

  reference::Ideal ideal(program, trial.input, nodes, kProbeEffort);
  trial.judgement = judge({plan, trial.input, result.values, ideal});
  for (int i = 0; i < std::ssize(program.claims); ++i) {
    const Claim& claim = program.claims[i];
    const bool measures = claim.method == Claim::Method::Measure;
    // A proof is about the plan, so a kernel that left the plan says nothing of it.
    if (!seen.contains(claim.tensor) || !(measures ? is_measured : trial.is_covered && trial.judgement.within_plan))
      continue;
    ideal.allow(measures ? kMeasureEffort : kProbeEffort);
    trial.claims[i] = test_claim(program, claim, trial.input.sizes, seen.at(claim.tensor), ideal);
  }
  ideal.allow(kProbeEffort);
  for (const auto& [tensor, values] : seen) trial.errors[tensor] = measure(program.tensors[tensor].node, values, ideal);
  return trial;
}

}  // namespace tpcheck
