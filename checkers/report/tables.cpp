#include "checkers/report/tables.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/byte_size.h"

namespace tpcheck {
namespace {

std::string aligned(const Table& table, size_t count) {
  std::vector<std::vector<Cell>> rows = {{table.columns.begin(), table.columns.end()}};
  std::copy_n(table.rows.begin(), std::min(count, table.rows.size()), std::back_inserter(rows));
  std::vector<size_t> widths(table.columns.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].text.size());
  }
  std::string text;
  for (const auto& row : rows) {
    text += "  ";
    for (size_t i = 0; i < row.size(); ++i) text += fmt::format("  {:<{}}", row[i].text, widths[i]);
    text.erase(text.find_last_not_of(' ') + 1) += "\n";
  }
  return text + (count < table.rows.size() ? fmt::format("    and {} more\n", table.rows.size() - count) : "");
}

}  // namespace

std::string table_of_targets(const ProgramReport& report) {
  const Table table = targets_side_by_side(report);
  return table.rows.empty() ? "" : "  targets side by side:\n" + aligned(table, table.rows.size());
}

std::string table_of(const MemoryReport& memory) {
  Table table = {{"chip", "SRAM of " + size_text(memory.capacity.sram), "HBM of " + size_text(memory.capacity.hbm),
                  "DRAM of " + size_text(memory.capacity.dram)}};
  for (size_t first = 0, last = 0; first < memory.chips.size(); first = ++last) {
    const MemoryReport::Spaces& used = memory.chips[first];
    // A few chips each get a row, and of many only those that differ.
    while (memory.chips.size() > 8 && last + 1 < memory.chips.size() && memory.chips[last + 1] == used) ++last;
    table.rows.push_back({last == first ? std::to_string(first) : fmt::format("{} to {}", first, last),
                          size_text(used.sram), size_text(used.hbm), size_text(used.dram)});
  }
  return fmt::format("  most memory in use on {}:\n{}", memory.target, aligned(table, table.rows.size()));
}

std::string summary_of_audit(const ProgramReport& report) {
  std::string text;
  for (const Sentence& sentence : conclusion_of_audit(report))
    text += fmt::format("  {:<10} {}\n", sentence.basis, sentence.text);
  for (const Section& section : tables_of_audit(report)) {
    if (section.table->brief > 0)
      text +=
          fmt::format("  {} ({}):\n{}", section.title, section.basis, aligned(*section.table, section.table->brief));
  }
  return text;
}

}  // namespace tpcheck
