#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>

#include "checkers/report/digits.h"
#include "checkers/report/report.h"
#include "checkers/report/tables.h"

namespace tpcheck {
namespace {

constexpr size_t kLongestQuote = 200;
// The text lists a few shares of a bound, none below this one.
constexpr size_t kMostShares = 8;
constexpr double kLeastShare = 0.005;

std::string source_line(const Location& location) {
  std::error_code ignored;
  if (location.line <= 0 || !std::filesystem::is_regular_file(location.file, ignored)) return "";
  std::ifstream file(location.file);
  std::string line;
  int number = 1;
  for (char next = 0; number <= location.line && file.get(next);) {
    if (next == '\n' || (next == '\r' && file.peek() != '\n')) {
      ++number;
    } else if (number == location.line) {
      line += next;
    }
  }
  if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
  line.erase(line.find_last_not_of(" \t\r") + 1);
  return line.size() <= kLongestQuote ? line : "";
}

std::string on(const std::string& target) { return target.empty() ? "" : " on " + target; }

std::string text_of(const Finding& finding, const ProgramReport& report) {
  std::string text = headline_of(finding, report) + "\n";
  if (const std::string line = source_line(finding.source); !line.empty())
    text += fmt::format("{:>6} | {}\n", finding.source.line, line);
  for (const std::string& detail : details_of(finding)) text += fmt::format("    {}\n", detail);
  return text;
}

// Two aligned rows. A long run keeps the powers of ten.
std::string text_of(const std::vector<DriftPoint>& drift) {
  if (drift.size() < 2) return "";
  std::string steps = "    drift after step";
  std::string errors = "       largest error";
  for (const DriftPoint& at : drift) {
    const std::string step = std::to_string(at.step);
    if (drift.size() > 8 && step[0] != '1' && &at != &drift.back()) continue;
    const std::string error = fmt::format("{}{:.3g}", at.is_certain ? "" : ">=", at.error);
    const size_t width = std::max(step.size(), error.size()) + 2;
    steps += fmt::format("{:>{}}", step, width);
    errors += fmt::format("{:>{}}", error, width);
  }
  return fmt::format("{}\n{}\n", steps, errors);
}

std::string text_of(const LineShare& share, const std::string& path) {
  const auto percent = [](double part) { return fmt::format("{:.0f}%", 100 * part); };
  std::vector<std::string> parts;
  for (const auto& [name, part] : share.operations) {
    if (part >= kLeastShare) parts.push_back(fmt::format("`{}` {}", name, percent(part)));
  }
  if (parts.size() == 1) parts[0] = fmt::format("`{}`", share.operations[0].first);
  const Location& at = share.location;
  const std::string lines = share.last_line > at.line ? fmt::format("lines {} to {}", at.line, share.last_line)
                                                      : fmt::format("line {}", at.line);
  return fmt::format("    {:>4} of the bound is from {}{}{}{}\n", percent(share.share), lines,
                     at.file == path ? "" : " of " + at.file, parts.empty() ? "" : ": ", fmt::join(parts, ", "));
}

std::string text_of(const BoundReport& bound, const std::string& path) {
  std::vector<std::string> parts;
  if (bound.proved_error) {
    parts.push_back(std::isfinite(*bound.proved_error) ? "proved error <= " + rounded_up(*bound.proved_error)
                                                       : "no error bound proved");
    if (const auto& limited = bound.proved_for_steps) {
      parts.back() +=
          fmt::format(" for every number of steps, and <= {} for {}", rounded_up(limited->second), limited->first);
    }
    if (const auto& likely = bound.likely; likely && std::isfinite(likely->error)) {
      parts.push_back(fmt::format("<= {}{} with probability {}", rounded_up(likely->error),
                                  likely->steps ? fmt::format(" for {} steps", *likely->steps) : "",
                                  likely->probability));
    }
    if (std::isfinite(bound.lo) || std::isfinite(bound.hi))
      parts.push_back(fmt::format("range [{}, {}]", rounded_down(bound.lo), rounded_up(bound.hi)));
  }
  if (bound.found_error) parts.push_back(fmt::format("worst found {:.4g}", *bound.found_error));
  if (bound.measured_error)
    parts.push_back(fmt::format("measured {:.4g} (rms {:.4g})", *bound.measured_error, bound.measured_rms.value_or(0)));
  if (!bound.witness.empty()) parts.push_back("witness " + bound.witness);
  std::string text = fmt::format("  {}{}: {}\n", bound.tensor, on(bound.target), fmt::join(parts, ", "));
  if (!bound.doubt.empty()) text += fmt::format("    {}\n", bound.doubt);
  for (size_t i = 0; i < std::min(bound.shares.size(), kMostShares) && bound.shares[i].share >= kLeastShare; ++i)
    text += text_of(bound.shares[i], path);
  return text + text_of(bound.drift);
}

std::string subjects_of_proofs(const ProgramReport& report) {
  const auto has = [&](bool built_in) {
    return std::ranges::any_of(report.bounds,
                               [&](const BoundReport& x) { return x.proved_error && x.built_in == built_in; });
  };
  if (!has(false)) return has(true) ? "  proofs are for the built-in kernels\n" : "";
  return fmt::format("  proofs are for any kernel within the plan; yours is tested against it{}\n",
                     has(true) ? ". On an RDU they are for the built-in kernels" : "");
}

// Those of all the bounds, each once.
std::string assumptions_in(const ProgramReport& report) {
  std::string text;
  std::set<std::string> seen;
  for (const BoundReport& bound : report.bounds) {
    for (const std::string& assumption : bound.assumptions) {
      if (seen.insert(assumption).second) text += fmt::format("    {}\n", assumption);
    }
  }
  return text.empty() ? text : "  they assume that\n" + text;
}

std::string text_of(const ClaimReport& claim) {
  std::string text = fmt::format("  {:<8}{}  (line {}{}){}\n", name_of(claim.status), claim.text, claim.line,
                                 on(claim.target), claim.reason.empty() ? "" : ": " + claim.reason);
  for (const RemedyReport& remedy : claim.remedies) text += fmt::format("          {}\n", to_text(remedy));
  return text;
}

std::string text_of(const Coverage& coverage) {
  if (coverage.values == 0) return "";
  const auto share = [&](int64_t count) { return count * 100 / coverage.values; };
  std::string text =
      fmt::format("  judged {}{} in {} case{}: {} values, {}% sharply, {}% against one allowed value\n",
                  coverage.built_in ? "each built-in launch" : "your results", on(coverage.target), coverage.cases,
                  coverage.cases == 1 ? "" : "s", coverage.values, share(coverage.sharp), share(coverage.pinned));
  if (coverage.far_cases > 0)
    text += fmt::format("  {} of them had buffers of over 2^31 bytes, and ran only some blocks\n", coverage.far_cases);
  if (coverage.steps > 1)
    text += fmt::format("  measured {} steps, and judged {} of them\n", coverage.steps, coverage.judged_steps);
  if (!coverage.choices.empty())
    text += fmt::format("  choices that PTX leaves open: {}\n", fmt::join(coverage.choices, ", "));
  return text;
}

std::string text_of(const RecordReport& record) {
  return fmt::format("  half record of {}: {} of {} values flushed to zero, {} out of range\n", record.tensor,
                     record.flushed, record.values, record.lost.size());
}

std::string text_of(const LaunchReport& launch) {
  const auto listed = [](const std::vector<std::string>& names) {
    return names.empty() ? "nothing" : fmt::format("{}", fmt::join(names, ", "));
  };
  return fmt::format("  launch {} (line {}{}): reads {}; writes {}\n", launch.kernel, launch.line, on(launch.target),
                     listed(launch.reads), listed(launch.writes));
}

}  // namespace

std::string to_text(const RemedyReport& remedy) {
  if (remedy.line == 0) return fmt::format("it holds with `{}` added", remedy.statement);
  if (remedy.statement.empty()) return fmt::format("it holds without line {}", remedy.line);
  return fmt::format("it holds if line {} is `{}`", remedy.line, remedy.statement);
}

std::string to_text(const FuzzReport& fuzzing) {
  const std::string branches =
      fuzzing.branches == 0 ? "" : fmt::format("{} of {} branches taken, ", fuzzing.branches_taken, fuzzing.branches);
  return fmt::format("fuzzed {} case{}{} in {:.1f} s: {}at most {:.0f}% of a tolerance used", fuzzing.cases,
                     fuzzing.cases == 1 ? "" : "s", on(fuzzing.target), fuzzing.seconds, branches,
                     100 * fuzzing.nearness);
}

std::string to_text(const ProgramReport& report) {
  std::string text = fmt::format("{}: {}\n", report.path, name_of(report.verdict()));
  for (const BoundReport& bound : report.bounds) text += text_of(bound, report.path);
  for (const ClaimReport& claim : report.claims) text += text_of(claim);
  text += table_of_targets(report) + summary_of_audit(report) + subjects_of_proofs(report);
  if (report.shows_assumptions) text += assumptions_in(report);
  for (const MemoryReport& memory : report.memory) text += table_of(memory);
  for (const Coverage& coverage : report.coverage) text += text_of(coverage);
  for (const FuzzReport& fuzzing : report.fuzzing) text += fmt::format("  {}\n", to_text(fuzzing));
  for (const RecordReport& record : report.records) text += text_of(record);
  for (const LaunchReport& launch : report.launches) text += text_of(launch);
  for (const std::string& note : report.notes) text += fmt::format("  note: {}\n", note);
  for (const Finding& finding : report.findings) text += text_of(finding, report);
  return printable(text);
}

}  // namespace tpcheck
