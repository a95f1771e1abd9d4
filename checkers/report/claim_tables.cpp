// The sentences and tables of the claims, bounds and targets.
#include <fmt/format.h>

#include <algorithm>

#include "checkers/report/digits.h"
#include "checkers/report/document.h"

namespace tpcheck {
namespace {

Cell proved_in(const BoundReport& bound) {
  if (bound.proved_error && std::isfinite(*bound.proved_error))
    return {rounded_up(*bound.proved_error), *bound.proved_error};
  if (!bound.proved_for_steps) return "-";
  const auto [steps, error] = *bound.proved_for_steps;
  return {fmt::format("{} for {} steps", rounded_up(error), steps), error};
}

Table table_of_claims(const ProgramReport& report) {
  Table table = {{"line", "claim", "target", "status", "reason"}, {}, report.claims.size()};
  for (const ClaimReport& claim : report.claims) {
    std::string reason = claim.reason;
    for (const RemedyReport& remedy : claim.remedies) reason += (reason.empty() ? "" : "; ") + to_text(remedy);
    table.rows.push_back({whole(claim.line), claim.text, claim.target, std::string(name_of(claim.status)), reason});
  }
  return table;
}

Table table_of_bounds(const ProgramReport& report) {
  Table table = {{"tensor", "target", "proved range", "proved error", "worst found", "proved / found", "measured",
                  "measured rms", "witness"},
                 {},
                 report.bounds.size()};
  for (const BoundReport& bound : report.bounds) {
    const Cell proved = proved_in(bound);
    table.rows.push_back({bound.tensor, bound.target,
                          fmt::format("[{}, {}]", rounded_down(bound.lo), rounded_up(bound.hi)), proved,
                          figure(bound.found_error),
                          proved.key && bound.found_error > 0 ? figure(*proved.key / *bound.found_error) : "-",
                          figure(bound.measured_error), figure(bound.measured_rms), bound.witness});
  }
  return table;
}

Table table_of_shares(const ProgramReport& report) {
  Table table = {{"tensor", "target", "line", "operations", "share of the bound"}};
  for (const BoundReport& bound : report.bounds) {
    for (const LineShare& share : bound.shares) {
      std::vector<std::string> names;
      names.reserve(share.operations.size());
      for (const auto& operation : share.operations) names.push_back(operation.first);
      table.rows.push_back({bound.tensor,
                            bound.target,
                            {to_string(share.location), static_cast<double>(share.location.line)},
                            fmt::format("{}", fmt::join(names, ", ")),
                            percent(share.share)});
    }
  }
  return table;
}

}  // namespace

std::vector<Sentence> conclusion_of_claims(const ProgramReport& report) {
  std::vector<Sentence> sentences;
  for (const Status status : {Status::Refuted, Status::Unknown, Status::Proved, Status::Held}) {
    const auto count = std::ranges::count(report.claims, status, &ClaimReport::status);
    if (count == 0) continue;
    sentences.push_back({status == Status::Proved    ? "proved"
                         : status == Status::Unknown ? ""
                                                     : "measured",
                         fmt::format("{} of {} claims: {}.", count, report.claims.size(), name_of(status))});
  }
  for (const BoundReport& bound : report.bounds) {
    const std::string subject = fmt::format("{} on {}", bound.tensor, bound.target);
    if (const Cell proved = proved_in(bound); proved.key)
      sentences.push_back({"proved", fmt::format("The error of {} is at most {}.", subject, proved.text)});
    if (bound.found_error)
      sentences.push_back(
          {"measured", fmt::format("The worst error found of {} is {:.4g}.", subject, *bound.found_error)});
  }
  return sentences;
}

Table targets_side_by_side(const ProgramReport& report) {
  const auto is_elsewhere = [&](const BoundReport& bound) { return bound.target != report.bounds[0].target; };
  if (std::ranges::none_of(report.bounds, is_elsewhere)) return {};
  const std::string baseline = report.differences.empty() ? report.bounds[0].target : report.differences[0].baseline;
  Table table = {
      {"tensor", "target", "proved error", "worst found", "measured", "largest difference from " + baseline}};
  std::set<std::string> listed;
  for (const BoundReport& first : report.bounds) {
    if (!listed.insert(first.tensor).second) continue;
    for (const BoundReport& bound : report.bounds) {
      if (bound.tensor != first.tensor) continue;
      const auto difference = std::ranges::find_if(report.differences, [&](const DifferenceReport& x) {
        return x.tensor == bound.tensor && x.target == bound.target;
      });
      table.rows.push_back({bound.tensor, bound.target, proved_in(bound), figure(bound.found_error),
                            figure(bound.measured_error),
                            difference == report.differences.end() ? "-" : figure(difference->largest)});
    }
  }
  return table;
}

std::vector<Section> sections_of_claims(const ProgramReport& report) {
  std::vector<Section> sections = {
      {"Claims", "", "A `prove` claim is about every input in range, and a `measure` claim about the program's data.",
       table_of_claims(report)},
      {"Bound against witness", "", "The true worst case lies between the worst error found and the proved one.",
       table_of_bounds(report)},
      {"Bound by line", "proved", "What each proved bound owes to the roundings of each line.",
       table_of_shares(report)},
      {"Targets side by side", "", "The difference is measured, on the data and on each target's worst inputs.",
       targets_side_by_side(report)}};
  std::erase_if(sections, [](const Section& section) { return section.table->rows.empty(); });
  return sections;
}

}  // namespace tpcheck
