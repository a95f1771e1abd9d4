#include "checkers/report/document.h"

#include <fmt/format.h>

#include <cmath>

namespace tpcheck {

Cell figure(std::optional<double> value) {
  return value && !std::isnan(*value) ? Cell(fmt::format("{:.4g}", *value), *value) : "-";
}

Cell percent(std::optional<double> share) {
  if (!share || !std::isfinite(*share)) return figure(share);
  return {*share >= 0.9995 ? fmt::format("{:.0f}%", 100 * *share) : fmt::format("{:.3g}%", 100 * *share), *share};
}

Cell whole(int64_t count) { return {std::to_string(count), static_cast<double>(count)}; }

std::string headline_of(const Finding& finding, const ProgramReport& report) {
  const bool is_error = report.verdict_of(finding) == Verdict::Error;
  return fmt::format("{}{}{}: {}", finding.source.file.empty() ? "" : to_string(finding.source) + ": ",
                     is_error ? "error" : name_of(finding.kind), finding.target.empty() ? "" : " on " + finding.target,
                     finding.message);
}

std::vector<std::string> details_of(const Finding& finding) {
  std::vector<std::string> lines;
  const auto add = [&](const std::string& label, const std::string& value) {
    lines.push_back(fmt::format("{:<9} {}", label + ":", value));
  };
  for (const auto& [label, value] : finding.details) add(label, value);
  if (!finding.case_path.empty()) add("case", finding.case_path);
  return lines;
}

}  // namespace tpcheck
