// What a tally reports once it has all its trials: waivers, bounds, claims and coverage.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "checkers/commands/tally.h"
#include "checkers/conform/describe.h"
#include "numeric/interval.h"
#include "program/case.h"

namespace tpcheck {

// Proofs are about the plan, so they say nothing of kernels that were seen to leave it.
const Waiver* Tally::waiver_of_wrong_values() const {
  constexpr std::array kKinds = {FindingKind::OutsidePlan, FindingKind::NonFinite, FindingKind::Unwritten,
                                 FindingKind::StaleQuant};
  for (const size_t index : totals_.waivers) {
    const Waiver& waiver = program_.waivers[index];
    if (totals_.waived_cases > 0 && std::ranges::count(kKinds, waiver.kind) > 0) return &waiver;
  }
  return nullptr;
}

void Tally::report_bounds(const Contents& contents) {
  for (int i = 0; i < std::ssize(program_.tensors); ++i) {
    const bool proved = contents.proofs && contents.proofs->bounds.contains(i) && waiver_of_wrong_values() == nullptr;
    if (!proved && !totals_.worst.contains(i) && !totals_.measured.contains(i)) continue;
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
      bound.built_in = totals_.coverage.built_in;
      if (!may_be(facts.computed, kNotANumber))
        std::tie(bound.lo, bound.hi) = std::pair(least(facts.computed), greatest(facts.computed));
    }
    if (totals_.worst.contains(i)) {
      bound.found_error = totals_.worst.at(i).all.largest;
      bound.drift = totals_.worst.at(i).drift;
      if (proved && !totals_.is_settled && bound.found_error > bound.proved_error) {
        report_.findings.push_back({.kind = FindingKind::Unsupported,
                                    .message = fmt::format("a case has more error in {} than was proved, which is a "
                                                           "fault in tpcheck: trust no bound in this report",
                                                           bound.tensor),
                                    .source = program_.tensors[i].location,
                                    .tensor = bound.tensor,
                                    .target = target_});
      }
      if (contents.witnesses) bound.witness = invocation_.save(program_, worst_inputs_.at(i), bound.tensor);
    }
    if (totals_.measured.contains(i)) {
      const Measurement& all = totals_.measured.at(i).all;
      if (all.is_certain()) {
        bound.measured_error = all.largest;
        bound.measured_rms = all.rms;
      } else {
        report_.notes.push_back(
            fmt::format("the reference's enclosure of {} is too wide to measure its error, which is at least {:.4g}",
                        bound.tensor, all.largest));
      }
      bound.drift = totals_.measured.at(i).drift;
    }
    report_.bounds.push_back(std::move(bound));
  }
}

void Tally::report_claims(const Contents& contents) {
  for (int i = 0; i < std::ssize(program_.claims); ++i) {
    const Claim& claim = program_.claims[i];
    ClaimReport result = {
        .line = claim.location.line, .text = claim.text, .target = target_, .index = i, .file = claim.location.file};
    if (totals_.refuted.contains(i)) {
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
    } else if (totals_.measured_doubts.contains(i)) {
      result.reason = totals_.measured_doubts.at(i);
      if (result.reason.empty()) result.status = Status::Held;
    } else {
      result.reason = totals_.measured.empty() ? "the program's data was not run to its end"
                                               : fmt::format("{} is in no buffer, so its values are not seen",
                                                             program_.tensors[claim.tensor].name);
    }
    report_.claims.push_back(std::move(result));
  }
}

void Tally::report_coverage() {
  Sharpness all;
  for (const auto& entry : totals_.sharpness) all += entry.second;
  std::tie(totals_.coverage.values, totals_.coverage.pinned, totals_.coverage.sharp) =
      std::tuple(all.values, all.pinned, all.sharp);
  report_.coverage.push_back(totals_.coverage);
}

// Under `allow outside-plan`, only a measure can tell a right value from a wrong one.
void Tally::report_unjudged() {
  const Location& line = program_.allow_outside_plan.value();
  report_.note_once(
      fmt::format("`allow outside-plan` on line {}: nothing is proved, and the results are held only to "
                  "their measures, and to being finite",
                  line.line));
  if (totals_.has_failed || totals_.coverage.cases == 0) return;
  std::set<int> measured;
  for (const auto& entry : totals_.measured_doubts) {
    if (program_.claims[entry.first].kind != Claim::Kind::Finite) measured.insert(program_.claims[entry.first].tensor);
  }
  for (int i = 0; i < std::ssize(program_.tensors); ++i) {
    if (program_.tensors[i].role == Role::Output && !measured.contains(i))
      report_.note_once(fmt::format("{} has no measure, so any finite values of it pass", program_.tensors[i].name));
  }
}

void Tally::report_sharpness() {
  if (totals_.is_settled) return;
  for (const auto& entry : totals_.sharpness) {
    if (!entry.second.vacuous()) continue;
    const NodeId node = entry.first;
    const TensorDecl* tensor = program_.tensor_at(node);
    const bool is_output = tensor && tensor->is_result();
    const std::string cause = fmt::format("the plan leaves {} undefined, or so free that a wrong result would pass",
                                          is_output ? tensor->name : describe_node(program_, node));
    // A claim, or the check of a later buffer, could still have failed.
    if (!is_output && (!totals_.coverage.built_in || !program_.claims.empty())) {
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
    if (totals_.coverage.built_in && !totals_.waivers.contains(i)) continue;
    report_.note_once(fmt::format("line {} waives {} at {}, which was {} on {}", waiver.location.line,
                                  name_of(waiver.kind), to_string(waiver.place),
                                  totals_.waivers.contains(i) ? "found" : "not found", target_));
  }
  if (totals_.waived_cases == 0) return;
  const std::string text = fmt::format("{} of {} cases ended at a waived finding, and were not judged further",
                                       totals_.waived_cases, totals_.coverage.cases);
  if (totals_.has_failed ||
      std::ranges::any_of(totals_.sharpness, [](const auto& entry) { return entry.second.sharp > 0; }))
    return report_.note_once(text);
  report_.findings.push_back({.kind = FindingKind::Unsupported,
                              .message = "nothing was checked: " + text,
                              .source = program_.waivers[*totals_.waivers.begin()].location,
                              .target = target_});
}

void Tally::finish(const Contents& contents) {
  report_waivers();
  report_bounds(contents);
  report_claims(contents);
  report_coverage();
  if (program_.allow_outside_plan && !totals_.coverage.built_in) return report_unjudged();
  if (contents.needs_sharp_values) report_sharpness();
}

}  // namespace tpcheck
