#include "checkers/report/tables.h"

#include <algorithm>

#include "checkers/report/digits.h"
#include "core/byte_size.h"

namespace tpcheck {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string aligned(const Rows& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    text += "  ";
    for (size_t i = 0; i < row.size(); ++i) text += fmt::format("  {:<{}}", row[i], widths[i]);
    text.erase(text.find_last_not_of(' ') + 1) += "\n";
  }
  return text;
}

std::string figure(const std::optional<double>& value) { return value ? fmt::format("{:.4g}", *value) : "-"; }

std::string proved_in(const BoundReport& bound) {
  if (bound.proved_error && std::isfinite(*bound.proved_error)) return rounded_up(*bound.proved_error);
  if (!bound.proved_for_steps) return "-";
  return fmt::format("{} for {} steps", rounded_up(bound.proved_for_steps->second), bound.proved_for_steps->first);
}

}  // namespace

std::string table_of_targets(const ProgramReport& report) {
  const auto is_elsewhere = [&](const BoundReport& bound) { return bound.target != report.bounds[0].target; };
  if (std::ranges::none_of(report.bounds, is_elsewhere)) return "";
  const std::string baseline = report.differences.empty() ? report.bounds[0].target : report.differences[0].baseline;
  Rows rows = {{"tensor", "target", "proved error", "worst found", "measured", "largest difference from " + baseline}};
  std::set<std::string> listed;
  for (const BoundReport& first : report.bounds) {
    if (!listed.insert(first.tensor).second) continue;
    for (const BoundReport& bound : report.bounds) {
      if (bound.tensor != first.tensor) continue;
      const auto difference = std::ranges::find_if(report.differences, [&](const DifferenceReport& x) {
        return x.tensor == bound.tensor && x.target == bound.target;
      });
      rows.push_back({bound.tensor, bound.target, proved_in(bound), figure(bound.found_error),
                      figure(bound.measured_error),
                      difference == report.differences.end() ? "-" : figure(difference->largest)});
    }
  }
  return "  targets side by side:\n" + aligned(rows);
}

std::string table_of(const MemoryReport& memory) {
  Rows rows = {{"chip", "SRAM of " + size_text(memory.capacity.sram), "HBM of " + size_text(memory.capacity.hbm),
                "DRAM of " + size_text(memory.capacity.dram)}};
  for (size_t first = 0, last = 0; first < memory.chips.size(); first = ++last) {
    const MemoryReport::Spaces& used = memory.chips[first];
    // A few chips each get a row, and of many only those that differ.
    while (memory.chips.size() > 8 && last + 1 < memory.chips.size() && memory.chips[last + 1] == used) ++last;
    rows.push_back({last == first ? std::to_string(first) : fmt::format("{} to {}", first, last), size_text(used.sram),
                    size_text(used.hbm), size_text(used.dram)});
  }
  return fmt::format("  most memory in use on {}:\n{}", memory.target, aligned(rows));
}

}  // namespace tpcheck
