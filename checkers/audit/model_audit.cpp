#include "checkers/audit/model_audit.h"

#include <fmt/format.h>

#include "checkers/audit/advice.h"
#include "checkers/report/digits.h"
#include "core/byte_size.h"

namespace tpcheck::auditing {
namespace {

// The axis of tokens is the last but one.
std::string declarations_of(const ModelReport& report) {
  std::string text =
      fmt::format("# The ranges that {0} tokens reached. They are measured: other tokens may pass them.\ndim T = {0}\n",
                  report.tokens.size());
  for (const ActivationReport& activation : report.activations) {
    std::string name = activation.name;
    std::ranges::replace(name, '.', '_');
    std::vector<std::string> lengths;
    lengths.reserve(activation.shape.size());
    for (const int64_t& length : activation.shape)
      lengths.push_back(&length + 1 == &activation.shape.back() ? "T" : std::to_string(length));
    text += fmt::format("input {} : {}[{}] in [{}, {}]\n", name, activation.type, fmt::join(lengths, ", "),
                        rounded_down(activation.values.lo), rounded_up(activation.values.hi));
  }
  return text;
}

}  // namespace

std::pair<ModelReport, Trace> audit_model(const Setup& setup, const Precision& precision, std::optional<double> budget,
                                          std::vector<Finding>& findings) {
  ModelReport report = {
      .program = "models/" + setup.model.program, .tokens = setup.tokens, .bytes = setup.model.bytes(precision)};
  Trace trace = measure_layers(setup, precision, report);
  report.declarations = declarations_of(report);
  if (trace.overflow) {
    findings.push_back(*trace.overflow);
    return {std::move(report), std::move(trace)};
  }
  const LogitFigures measured = report.logits.emplace(compare(trace.computed, trace.ideal));
  const Costs costs = estimate_costs(setup, precision, trace);
  rank_tensors(setup.model, precision, costs, report);
  if (budget) report.proposal = propose(setup, precision, costs, trace.ideal, measured, *budget);
  if (budget && measured.kl > *budget) {
    const Proposal& proposal = *report.proposal;
    findings.push_back(
        {.kind = FindingKind::Refuted,
         .message =
             fmt::format("the budget is missed: the mean KL divergence is {:.4g}, above {:g}", measured.kl, *budget),
         .details = {{"advice", fmt::format("{} assignment takes {}, and measures {:.4g}",
                                            proposal.meets_budget ? "the proposed" : "none meets it: the widest",
                                            size_text(proposal.bytes), proposal.measured.kl)}}});
  }
  return {std::move(report), std::move(trace)};
}

}  // namespace tpcheck::auditing
