#include "checkers/commands/tally.h"

#include <fmt/core.h>

#include "checkers/conform/describe.h"
#include "numeric/interval.h"

namespace tpcheck {

Tally::Tally(const Plan& plan, std::string target, Invocation& invocation, ProgramReport& report)
    : program_(plan.program),
      target_(std::move(target)),
      invocation_(invocation),
      report_(report),
      coverage_{.target = target_, .built_in = !plan.any_kernel()} {}

void Tally::report_finding(Finding finding, const Trial& trial, std::string& case_path) {
  if (!reported_.emplace(finding.kind, finding.tensor, finding.source.line).second) return;
  finding.target = target_;
  if (finding.kind != FindingKind::Unsupported) {
    if (case_path.empty()) case_path = invocation_.save(program_, trial.input);
    finding.case_path = case_path;
    if (finding.kind == FindingKind::OutsidePlan && trial.choices.contains("tanh.approx") &&
        !program_.allow_tanh_approx) {
      finding.details.emplace_back("hint", "the kernel ran tanh.approx, which needs `allow tanh.approx`");
    }
    if (!trial.input.origin.empty()) finding.details.emplace_back("input", trial.input.origin);
    if (const std::string sizes = describe_sizes(program_, trial.input.sizes); !sizes.empty())
      finding.details.emplace_back("sizes", sizes);
  }
  report_.findings.push_back(std::move(finding));
}

void Tally::add(const Trial& trial) {
  ++coverage_.cases;
  coverage_.choices.insert(trial.choices.begin(), trial.choices.end());
  std::string case_path;
  // After the first fault of a kernel, others are most likely the same one.
  if (!settled_) {
    for (const Finding& finding : trial.judgement.findings) report_finding(finding, trial, case_path);
  }
  settled_ = settled_ || !trial.judgement.within_plan;
  for (const auto& [node, sharpness] : trial.judgement.sharpness) sharpness_[node] += sharpness;
  for (const auto& [claim, test] : trial.claims) {
    if (program_.claims[claim].method == Claim::Method::Measure) measured_doubts_[claim] = test.doubt;
    if (test.violation && refuted_.insert(claim).second) report_finding(*test.violation, trial, case_path);
  }
  for (const auto& [tensor, error] : trial.errors) {
    if (trial.is_measured) measured_[tensor] = error;
    if (!trial.is_covered) continue;
    const auto worst = worst_.find(tensor);
    if (worst == worst_.end() || error.largest > worst->second.error) worst_[tensor] = {error.largest, trial.input};
  }
}

void Tally::report_bounds(const Contents& contents) {
  for (int i = 0; i < std::ssize(program_.tensors); ++i) {
    const bool proved = contents.proofs && contents.proofs->bounds.contains(i);
    if (!proved && !worst_.contains(i) && !measured_.contains(i)) continue;
    BoundReport bound = {.tensor = program_.tensors[i].name, .target = target_};
    if (proved) {
      const NodeFacts& facts = contents.proofs->bounds.at(i);
      bound.proved_error = facts.error;
      bound.built_in = coverage_.built_in;
      if (!may_be(facts.computed, kNotANumber))
        std::tie(bound.lo, bound.hi) = std::pair(least(facts.computed), greatest(facts.computed));
    }
    if (worst_.contains(i)) {
      bound.found_error = worst_.at(i).error;
      if (contents.witnesses) bound.witness = invocation_.save(program_, worst_.at(i).input, bound.tensor);
    }
    if (measured_.contains(i))
      std::tie(bound.measured_error, bound.measured_rms) = std::pair(measured_.at(i).largest, measured_.at(i).rms);
    report_.bounds.push_back(std::move(bound));
  }
}

void Tally::report_claims(const Contents& contents) {
  for (int i = 0; i < std::ssize(program_.claims); ++i) {
    const Claim& claim = program_.claims[i];
    ClaimReport result = {claim.location.line, claim.text, target_};
    if (refuted_.contains(i)) {
      result.status = Status::Refuted;
      const bool was_proved =
          claim.method == Claim::Method::Prove && contents.proofs && !contents.proofs->open.contains(i);
      if (was_proved) result.reason = "it had been proved, which is a fault in tpcheck: trust no bound in this report";
    } else if (claim.method == Claim::Method::Prove) {
      if (!contents.proofs) continue;
      const auto open = contents.proofs->open.find(i);
      if (open == contents.proofs->open.end())
        result.status = Status::Proved;
      else
        result.reason = open->second + ", and no case refuted it";
    } else if (!contents.measures) {
      continue;
    } else if (measured_doubts_.contains(i)) {
      result.reason = measured_doubts_.at(i);
      if (result.reason.empty()) result.status = Status::Held;
    } else {
      result.reason = measured_.empty() ? "the program's data was not run to its end"
                                        : fmt::format("{} is in no buffer, so its values are not seen",
                                                      program_.tensors[claim.tensor].name);
    }
    report_.claims.push_back(std::move(result));
  }
}

void Tally::report_sharpness() {
  Sharpness all;
  for (const auto& entry : sharpness_) all += entry.second;
  std::tie(coverage_.values, coverage_.pinned, coverage_.sharp) = std::tuple(all.values, all.pinned, all.sharp);
  report_.coverage.push_back(coverage_);
  if (settled_) return;
  for (const auto& entry : sharpness_) {
    if (!entry.second.vacuous()) continue;
    const NodeId node = entry.first;
    const TensorDecl* tensor = program_.tensor_at(node);
    const bool is_output = tensor && tensor->role == Role::Output;
    const std::string cause = fmt::format("the plan leaves {} undefined, or so free that a wrong result would pass",
                                          is_output ? tensor->name : describe_node(program_, node));
    // A claim, or the check of a later buffer, could still have failed.
    if (!is_output && (!coverage_.built_in || !program_.claims.empty())) {
      report_.notes.push_back(cause);
      continue;
    }
    report_.findings.push_back({.kind = FindingKind::Unsupported,
                                .message = "nothing was checked: " + cause,
                                .source = program_.nodes[node].location,
                                .tensor = is_output ? tensor->name : "",
                                .target = target_});
  }
}

void Tally::finish(const Contents& contents) {
  report_bounds(contents);
  report_claims(contents);
  report_sharpness();
}

}  // namespace tpcheck
