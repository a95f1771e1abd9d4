#include "checkers/commands/tally.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "checkers/conform/describe.h"
#include "checkers/conform/record_faults.h"
#include "checkers/prove/region.h"
#include "numeric/interval.h"
#include "program/allow.h"
#include "program/launch.h"

namespace tpcheck {

Tally::Tally(const Plan& plan, std::string target, Invocation& invocation, ProgramReport& report, Examine examine)
    : program_(plan.program),
      target_(std::move(target)),
      invocation_(invocation),
      report_(report),
      examine_(std::move(examine)),
      coverage_{.target = target_, .built_in = !plan.any_kernel()} {}

bool Tally::waives(const Finding& finding) {
  const std::optional<size_t> waiver = find_waiver(program_, finding.kind, finding.source);
  if (waiver) waivers_.insert(*waiver);
  return waiver.has_value();
}

// Proofs are about the plan, so they say nothing of kernels that were seen to leave it.
const Waiver* Tally::waiver_of_wrong_values() const {
  constexpr std::array kKinds = {FindingKind::OutsidePlan, FindingKind::NonFinite, FindingKind::Unwritten,
                                 FindingKind::StaleQuant};
  for (const size_t index : waivers_) {
    const Waiver& waiver = program_.waivers[index];
    if (waived_cases_ > 0 && std::ranges::count(kKinds, waiver.kind) > 0) return &waiver;
  }
  return nullptr;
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

  has_failed_ = true;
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
  if (invocation_.options.verbose && coverage_.cases == 0) {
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
  ++coverage_.cases;
  coverage_.far_cases += trial.input.far_sizes ? 1 : 0;
  coverage_.steps += program_.steps ? trial.input.steps : 0;
  coverage_.judged_steps += program_.steps ? trial.judged_steps : 0;
  // Of many cases, the extreme ones may always tell little.
  if (trial.first_vacuous_step && (trial.is_measured || !runs_steps_at_once(program_, trial.input.sizes))) {
    report_.note_once(
        fmt::format("the states between steps are not seen, and from step {} on the values that the plan allows "
                    "are too wide to test much; a `measure` claim covers every step",
                    *trial.first_vacuous_step + 1));
  }
  coverage_.choices.insert(trial.choices.begin(), trial.choices.end());
  if (!trial.far_remark.empty() && !std::exchange(has_far_remark_, true))
    report_.note_once("at some sizes with buffers of over 2^31 bytes, " + trial.far_remark);
  if (trial.has_undefined_results)
    report_.note_once(
        "some results depend on undefined elements, and were not judged; 0 * undefined is undefined, so select with "
        "`where` or a mask");
  waivers_.insert(trial.waivers.begin(), trial.waivers.end());
  // After the first fault of a kernel, others are most likely the same one.
  if (!settled_) {
    bool is_waived = !trial.judgement.findings.empty();
    for (const Finding& finding : trial.judgement.findings) is_waived &= !report_finding(finding, trial, is_saved);
    if (is_waived && !trial.judgement.within_plan) {
      ++waived_cases_;
      return add_claims(trial, is_saved);
    }
  }
  settled_ = settled_ || !trial.judgement.within_plan;
  for (const auto& [node, sharpness] : trial.judgement.sharpness) sharpness_[node] += sharpness;
  add_claims(trial, is_saved);
  for (const auto& [tensor, error] : trial.errors) {
    if (trial.is_measured && trial.finished) measured_[tensor] = error;
    if (!trial.is_covered || !is_worst(tensor, error)) continue;
    worst_[tensor] = {error, trial.input};
    worst_[tensor].input.steps = error.worst_step + 1;
  }
}

Tally::Totals Tally::totals() const {
  Totals totals = {coverage_,  has_failed_, settled_,  waived_cases_, waivers_,
                   sharpness_, {},          measured_, refuted_,      measured_doubts_};
  for (const auto& [tensor, worst] : worst_) totals.worst[tensor] = worst.errors;
  return totals;
}

void Tally::add(const Totals& other) {
  for (const auto count : {&Coverage::cases, &Coverage::far_cases, &Coverage::steps, &Coverage::judged_steps})
    coverage_.*count += other.coverage.*count;
  coverage_.choices.insert(other.coverage.choices.begin(), other.coverage.choices.end());
  has_failed_ |= other.has_failed;
  settled_ |= other.is_settled;
  waived_cases_ += other.waived_cases;
  waivers_.insert(other.waivers.begin(), other.waivers.end());
  for (const auto& [node, sharpness] : other.sharpness) sharpness_[node] += sharpness;
  for (const auto& [tensor, errors] : other.worst) {
    if (is_worst(tensor, errors)) worst_[tensor] = {errors};
  }
  measured_.insert(other.measured.begin(), other.measured.end());
  refuted_.insert(other.refuted.begin(), other.refuted.end());
  measured_doubts_.insert(other.measured_doubts.begin(), other.measured_doubts.end());
}

bool Tally::is_worst(int tensor, const Trial::Errors& errors) const {
  const auto worst = worst_.find(tensor);
  return worst == worst_.end() || !(errors.all.largest <= worst->second.errors.all.largest);
}

void Tally::add_claims(const Trial& trial, bool is_saved) {
  for (const auto& [claim, test] : trial.claims) {
    if (program_.claims[claim].method == Claim::Method::Measure && trial.finished) measured_doubts_[claim] = test.doubt;
    if (test.violation && refuted_.insert(claim).second) report_finding(*test.violation, trial, is_saved);
  }
}

bool Tally::has_refuted(const Claim& claim) const {
  return refuted_.contains(static_cast<int>(&claim - program_.claims.data()));
}

std::optional<Case> Tally::worst_input(int tensor) const {
  return worst_.contains(tensor) ? std::optional(worst_.at(tensor).input) : std::nullopt;
}

void Tally::report_bounds(const Contents& contents) {
  for (int i = 0; i < std::ssize(program_.tensors); ++i) {
    const bool proved = contents.proofs && contents.proofs->bounds.contains(i) && waiver_of_wrong_values() == nullptr;
    if (!proved && !worst_.contains(i) && !measured_.contains(i)) continue;
    BoundReport bound = {.tensor = program_.tensors[i].name, .target = target_};
    if (proved) {
      const NodeFacts& facts = contents.proofs->bounds.at(i);
      bound.proved_error = facts.error;
      if (const auto& limited = contents.proofs->errors_in_declared_steps; limited.contains(i))
        bound.proved_for_steps = {program_.steps->extent(whole_box(program_)).hi, limited.at(i)};
      if (const auto& likely = contents.proofs->likely_errors; likely.contains(i)) {
        bound.likely = {likely.at(i), kLikelihood};
        if (program_.steps) bound.likely->steps = program_.steps->extent(whole_box(program_)).hi;
      }
      if (contents.proofs->doubts.contains(i)) bound.doubt = contents.proofs->doubts.at(i);
      bound.built_in = coverage_.built_in;
      if (!may_be(facts.computed, kNotANumber))
        std::tie(bound.lo, bound.hi) = std::pair(least(facts.computed), greatest(facts.computed));
    }
    if (worst_.contains(i)) {
      bound.found_error = worst_.at(i).errors.all.largest;
      bound.drift = worst_.at(i).errors.drift;
      if (proved && !settled_ && bound.found_error > bound.proved_error) {
        report_.findings.push_back({.kind = FindingKind::Unsupported,
                                    .message = fmt::format("a case has more error in {} than was proved, which is a "
                                                           "fault in tpcheck: trust no bound in this report",
                                                           bound.tensor),
                                    .source = program_.tensors[i].location,
                                    .tensor = bound.tensor,
                                    .target = target_});
      }
      if (contents.witnesses) bound.witness = invocation_.save(program_, worst_.at(i).input, bound.tensor);
    }
    if (measured_.contains(i)) {
      const Measurement& all = measured_.at(i).all;
      if (all.is_certain()) {
        bound.measured_error = all.largest;
        bound.measured_rms = all.rms;
      } else {
        report_.notes.push_back(
            fmt::format("the reference's enclosure of {} is too wide to measure its error, which is at least {:.4g}",
                        bound.tensor, all.largest));
      }
      bound.drift = measured_.at(i).drift;
    }
    report_.bounds.push_back(std::move(bound));
  }
}

void Tally::report_claims(const Contents& contents) {
  for (int i = 0; i < std::ssize(program_.claims); ++i) {
    const Claim& claim = program_.claims[i];
    ClaimReport result = {
        .line = claim.location.line, .text = claim.text, .target = target_, .index = i, .file = claim.location.file};
    if (refuted_.contains(i)) {
      result.status = Status::Refuted;
      const bool was_proved =
          claim.method == Claim::Method::Prove && contents.proofs && !contents.proofs->open.contains(i);
      if (was_proved) result.reason = "it had been proved, which is a fault in tpcheck: trust no bound in this report";
    } else if (claim.method == Claim::Method::Prove) {
      if (!contents.proofs) continue;
      const auto open = contents.proofs->open.find(i);
      if (const Waiver* waiver = waiver_of_wrong_values())
        result.reason =
            fmt::format("the kernels leave the plan that proofs are about, as line {} waives", waiver->location.line);
      else if (open == contents.proofs->open.end())
        result.status = Status::Proved;
      else
        result.reason = open->second + (program_.allow_outside_plan ? "" : ", and no case refuted it");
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

// Under `allow outside-plan`, only a measure can tell a right value from a wrong one.
void Tally::report_unjudged() {
  const Location& line = program_.allow_outside_plan.value();
  report_.note_once(
      fmt::format("`allow outside-plan` on line {}: nothing is proved, and the results are held only to "
                  "their measures, and to being finite",
                  line.line));
  if (has_failed_ || coverage_.cases == 0) return;
  std::set<int> measured;
  for (const auto& entry : measured_doubts_) {
    if (program_.claims[entry.first].kind != Claim::Kind::Finite) measured.insert(program_.claims[entry.first].tensor);
  }
  for (int i = 0; i < std::ssize(program_.tensors); ++i) {
    if (program_.tensors[i].role == Role::Output && !measured.contains(i))
      report_.note_once(fmt::format("{} has no measure, so any finite values of it pass", program_.tensors[i].name));
  }
}

void Tally::report_sharpness() {
  Sharpness all;
  for (const auto& entry : sharpness_) all += entry.second;
  std::tie(coverage_.values, coverage_.pinned, coverage_.sharp) = std::tuple(all.values, all.pinned, all.sharp);
  report_.coverage.push_back(coverage_);
  if (program_.allow_outside_plan && !coverage_.built_in) return report_unjudged();
  if (settled_) return;
  for (const auto& entry : sharpness_) {
    if (!entry.second.vacuous()) continue;
    const NodeId node = entry.first;
    const TensorDecl* tensor = program_.tensor_at(node);
    const bool is_output = tensor && tensor->is_result();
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

void Tally::report_waivers() {
  for (size_t i = 0; i < program_.waivers.size(); ++i) {
    const Waiver& waiver = program_.waivers[i];
    if (coverage_.built_in && !waivers_.contains(i)) continue;
    report_.note_once(fmt::format("line {} waives {} at {}, which was {} on {}", waiver.location.line,
                                  name_of(waiver.kind), to_string(waiver.place),
                                  waivers_.contains(i) ? "found" : "not found", target_));
  }
  if (waived_cases_ == 0) return;
  const std::string text = fmt::format("{} of {} cases ended at a waived finding, and were not judged further",
                                       waived_cases_, coverage_.cases);
  if (has_failed_ || std::ranges::any_of(sharpness_, [](const auto& entry) { return entry.second.sharp > 0; }))
    return report_.note_once(text);
  report_.findings.push_back({.kind = FindingKind::Unsupported,
                              .message = "nothing was checked: " + text,
                              .source = program_.waivers[*waivers_.begin()].location,
                              .target = target_});
}

void Tally::finish(const Contents& contents) {
  report_waivers();
  report_bounds(contents);
  report_claims(contents);
  report_sharpness();
}

}  // namespace tpcheck
