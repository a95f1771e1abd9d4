#include "checkers/commands/tally.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "checkers/conform/describe.h"
#include "checkers/conform/record_faults.h"
#include "program/allow.h"
#include "program/launch.h"

namespace tpcheck {

Tally::Tally(const Plan& plan, std::string target, Invocation& invocation, ProgramReport& report, Examine examine)
    : program_(plan.program),
      target_(std::move(target)),
      invocation_(invocation),
      report_(report),
      examine_(std::move(examine)),
      totals_{.coverage = {.target = target_, .built_in = !plan.any_kernel()}} {}

bool Tally::waives(const Finding& finding) {
  const std::optional<size_t> waiver = find_waiver(program_, finding.kind, finding.source);
  if (waiver) totals_.waivers.insert(*waiver);
  return waiver.has_value();
}

bool Tally::report_finding(const Finding& found, const Trial& trial, bool is_saved) {
  if (waives(found)) return false;
  const auto [entry, is_new] = reported_.try_emplace({found.kind, found.tensor, found.source.line}, true);
  if (!is_new) return entry->second;
  Exhibit exhibit = {trial, found, is_saved};
  Finding& finding = exhibit.finding;
  if (found.kind != FindingKind::Unsupported) examine_(exhibit);
  if (waives(finding)) return entry->second = false;  // At the kernel's line, which is known only now.
  finding.target = target_;
  if (found.kind == FindingKind::Unsupported) {
    report_.findings.push_back(std::move(finding));
    return true;
  }

  totals_.has_failed = true;
  const Case& input = exhibit.trial.input;
  finding.case_path = invocation_.save(program_, input);
  if (!input.origin.empty()) finding.details.emplace_back("input", input.origin);
  std::string sizes = describe_sizes(program_, input.sizes);
  if (input.far_sizes) {
    sizes = fmt::format("{}, filled by repeating the case of {}", describe_sizes(program_, *input.far_sizes), sizes);
  } else if (input.sizes != trial.input.sizes) {
    sizes += fmt::format(" (shrunk from {})", describe_sizes(program_, trial.input.sizes));
  }
  if (!sizes.empty()) finding.details.emplace_back("sizes", sizes);
  for (auto& values : describe_inputs(program_, input)) finding.details.push_back(std::move(values));
  if (!is_saved) invocation_.keep(program_, finding, report_);
  report_.findings.push_back(std::move(finding));
  return true;
}

// What is reported of one case only: the launches of the first, and the record of the program's data.
void Tally::report_first(const Trial& trial) {
  if (invocation_.options.verbose && totals_.coverage.cases == 0) {
    for (const LaunchTouches& launch : trial.touches)
      report_.launches.push_back({target_, launch.kernel, launch.location.line, launch.reads, launch.writes});
  }
  for (const RecordLoss& loss : trial.records) {
    const TensorDecl& tensor = program_.tensors[loss.tensor];
    RecordReport record = {tensor.name, trial.input.values.at(loss.tensor).size(), loss.flushed};
    const auto known = std::find_if(report_.records.begin(), report_.records.end(),
                                    [&](const RecordReport& other) { return other.tensor == tensor.name; });
    if (!trial.is_measured && (tensor.varies() || known != report_.records.end())) continue;
    record.lost = lost_values(program_, trial.input, loss, loss.lost.size());
    (known == report_.records.end() ? report_.records.emplace_back() : *known) = std::move(record);
  }
}

void Tally::add(const Trial& trial, bool is_saved) {
  report_first(trial);
  ++totals_.coverage.cases;
  totals_.coverage.far_cases += trial.input.far_sizes ? 1 : 0;
  totals_.coverage.steps += program_.steps ? trial.input.steps : 0;
  totals_.coverage.judged_steps += program_.steps ? trial.judged_steps : 0;
  // Of many cases, the extreme ones may always tell little.
  if (trial.first_vacuous_step && (trial.is_measured || !runs_steps_at_once(program_, trial.input.sizes))) {
    report_.note_once(
        fmt::format("the states between steps are not seen, and from step {} on the values that the plan allows "
                    "are too wide to test much; a `measure` claim covers every step",
                    *trial.first_vacuous_step + 1));
  }
  totals_.coverage.choices.insert(trial.choices.begin(), trial.choices.end());
  if (!trial.far_remark.empty() && !std::exchange(has_far_remark_, true))
    report_.note_once("at some sizes with buffers of over 2^31 bytes, " + trial.far_remark);
  if (trial.has_undefined_results)
    report_.note_once(
        "some results depend on undefined elements, and were not judged; 0 * undefined is undefined, so select with "
        "`where` or a mask");
  totals_.waivers.insert(trial.waivers.begin(), trial.waivers.end());
  // After the first fault of a kernel, others are most likely the same one.
  if (!totals_.is_settled) {
    bool is_waived = !trial.judgement.findings.empty();
    for (const Finding& finding : trial.judgement.findings) is_waived &= !report_finding(finding, trial, is_saved);
    if (is_waived && !trial.judgement.within_plan) {
      ++totals_.waived_cases;
      return add_claims(trial, is_saved);
    }
  }
  totals_.is_settled = totals_.is_settled || !trial.judgement.within_plan;
  for (const auto& [node, sharpness] : trial.judgement.sharpness) totals_.sharpness[node] += sharpness;
  add_claims(trial, is_saved);
  for (const auto& [tensor, error] : trial.errors) {
    if (trial.is_measured && trial.finished) totals_.measured[tensor] = error;
    if (!trial.is_covered || !is_worst(tensor, error)) continue;
    totals_.worst[tensor] = error;
    worst_inputs_[tensor] = trial.input;
    worst_inputs_[tensor].steps = error.worst_step + 1;
  }
}

void Tally::add(const Totals& other) {
  for (const auto count : {&Coverage::cases, &Coverage::far_cases, &Coverage::steps, &Coverage::judged_steps})
    totals_.coverage.*count += other.coverage.*count;
  totals_.coverage.choices.insert(other.coverage.choices.begin(), other.coverage.choices.end());
  totals_.has_failed |= other.has_failed;
  totals_.is_settled |= other.is_settled;
  totals_.waived_cases += other.waived_cases;
  totals_.waivers.insert(other.waivers.begin(), other.waivers.end());
  for (const auto& [node, sharpness] : other.sharpness) totals_.sharpness[node] += sharpness;
  for (const auto& [tensor, errors] : other.worst) {
    if (is_worst(tensor, errors)) totals_.worst[tensor] = errors;
  }
  totals_.measured.insert(other.measured.begin(), other.measured.end());
  totals_.refuted.insert(other.refuted.begin(), other.refuted.end());
  totals_.measured_doubts.insert(other.measured_doubts.begin(), other.measured_doubts.end());
}

bool Tally::is_worst(int tensor, const Trial::Errors& errors) const {
  const auto worst = totals_.worst.find(tensor);
  return worst == totals_.worst.end() || !(errors.all.largest <= worst->second.all.largest);
}

void Tally::add_claims(const Trial& trial, bool is_saved) {
  for (const auto& [claim, test] : trial.claims) {
    if (program_.claims[claim].method == Claim::Method::Measure && trial.finished)
      totals_.measured_doubts[claim] = test.doubt;
    if (test.violation && totals_.refuted.insert(claim).second) report_finding(*test.violation, trial, is_saved);
  }
}

bool Tally::has_refuted(const Claim& claim) const {
  return totals_.refuted.contains(static_cast<int>(&claim - program_.claims.data()));
}

std::optional<Case> Tally::worst_input(int tensor) const {
  return worst_inputs_.contains(tensor) ? std::optional(worst_inputs_.at(tensor)) : std::nullopt;
}

}  // namespace tpcheck
