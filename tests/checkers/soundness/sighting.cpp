#include "tests/checkers/soundness/sighting.h"

#include <fmt/core.h>

#include "checkers/fuzz/trial.h"
#include "reference/evaluate.h"
#include "tests/checkers/soundness/cases.h"

namespace tpcheck::test {
namespace {

std::string text_of(const Finding& finding) {
  std::string text = fmt::format("{}: {}", name_of(finding.kind), finding.message);
  for (const auto& [label, value] : finding.details) text += fmt::format("; {} {}", label, value);
  return text;
}

std::map<NodeId, Tensor> with_leaves(const Program& program, const Case& now, std::map<NodeId, Tensor> values) {
  for (NodeId id = 0; id < std::ssize(program.nodes); ++id) {
    if (const auto* leaf = std::get_if<op::Leaf>(&program.nodes[id].operation))
      values[id] = now.values.at(leaf->tensor);
  }
  return values;
}

}  // namespace

void violate(const Program& program, const Sighting& sighting, const std::string& text) {
  throw Violation{
      fmt::format("{}\nat step {} of the case: {}", text, sighting.step + 1, describe(program, *sighting.input))};
}

std::vector<Sighting> watch(const Program& program, const Target& target, Case input, const Plan* judged_by) {
  const auto original = std::make_shared<const Case>(input);
  if (const std::string why = misfit(program, input); !why.empty()) violate(program, {original}, why);
  Trial trial = {.input = std::move(input)};
  std::optional<Case> recorded = case_as_run(program, trial);
  if (!recorded) return {};
  Case& now = *recorded;

  const std::unique_ptr<Run> run = target.start(now);
  std::optional<reference::Ideal> ideal;
  std::vector<Sighting> sightings;
  for (int64_t step = 0; step < now.steps; ++step) {
    Sighting& sighting = sightings.emplace_back(Sighting{original, step});
    const std::map<int, Tensor> inputs = now.new_inputs_at(step);
    take_inputs(now, inputs);
    const RunResult result = run->step(inputs, Detail::Everything);
    if (!result.findings.empty()) violate(program, sighting, text_of(result.findings[0]));

    for (const LaunchTouches& launch : result.touches) sighting.kernels.insert(launch.kernel);
    const std::map<NodeId, Tensor> values = with_leaves(program, now, result.values);
    if (ideal) {
      ideal->advance(inputs);
    } else {
      std::vector<NodeId> nodes;
      nodes.reserve(values.size());
      for (const auto& entry : values) nodes.push_back(entry.first);
      ideal.emplace(program, now, nodes, 0);
    }
    for (const auto& [id, tensor] : values) {
      if (ideal->has(id)) sighting.nodes[id] = {reference::enclose(tensor), (*ideal)[id]};
    }
    if (judged_by && (step == 0 || step + 1 == now.steps)) {
      const Judgement judgement = judge({*judged_by, now, result.values, *ideal, {}});
      if (!judgement.within_plan) violate(program, sighting, text_of(judgement.findings.at(0)));
    }
    for (int i = 0; i < std::ssize(program.tensors); ++i) {
      if (program.tensors[i].role == Role::State) now.values[i] = values.at(program.tensors[i].node);
    }
  }
  return sightings;
}

}  // namespace tpcheck::test
