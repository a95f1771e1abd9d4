// A summary for a pull request or a CI job, in GitHub's Markdown.
#include <fmt/format.h>

#include <algorithm>

#include "checkers/report/document.h"

namespace tpcheck {
namespace {

// A job's summary is limited to 1 MiB.
constexpr size_t kMostRows = 200;

std::string as_markdown(const std::string& given) {
  const std::string text = well_formed(given);
  const auto is_word = [&](size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    // An underscore inside a word is no emphasis. A colon or a dot may begin a link or an emoji.
    const bool is_special = std::string_view("\\`*[]<>|&~$#!@").find(c) != std::string::npos ||
                            (c == '_' && !(is_word(i - 1) && is_word(i + 1))) ||
                            (c == ':' && i + 1 < text.size() && text[i + 1] != ' ') ||
                            (c == '.' && std::string_view(text).substr(0, i).ends_with("www"));
    if (is_special) result += '\\';
    result += c == '\n' || c == '\t' ? ' ' : c;
  }
  return result;
}

std::string markdown_of(const Table& table, size_t count) {
  const auto line_of = [](const std::vector<Cell>& cells) {
    std::string line = "|";
    for (const Cell& cell : cells) line += fmt::format(" {} |", as_markdown(cell.text));
    return line + "\n";
  };
  std::string text =
      line_of({table.columns.begin(), table.columns.end()}) + line_of(std::vector(table.columns.size(), Cell("---")));
  count = std::min({count, table.rows.size(), kMostRows});
  for (size_t row = 0; row < count; ++row) text += line_of(table.rows[row]);
  return text + (count < table.rows.size() ? fmt::format("\nAnd {} more.\n\n", table.rows.size() - count) : "\n");
}

std::string markdown_of(const ProgramReport& report) {
  std::string text = fmt::format("### {}: {}\n\n", as_markdown(report.path), name_of(report.verdict()));
  for (size_t i = 0; i < std::min(report.findings.size(), kMostRows); ++i) {
    text += fmt::format("- **Finding:** {}\n", as_markdown(headline_of(report.findings[i], report)));
    for (const std::string& detail : details_of(report.findings[i]))
      text += fmt::format("  - {}\n", as_markdown(detail));
  }
  for (const Sentence& sentence : conclusion_of_audit(report))
    text += fmt::format("- **{}:** {}\n", sentence.basis.empty() ? "note" : sentence.basis, as_markdown(sentence.text));
  for (const std::string& note : report.notes) text += fmt::format("- **note:** {}\n", as_markdown(note));
  text += "\n";
  for (const auto& sections : {sections_of_claims(report), tables_of_audit(report)}) {
    for (const Section& section : sections) {
      if (section.table->brief > 0)
        text += fmt::format("{}{}:\n\n{}", section.title, section.basis.empty() ? "" : " (" + section.basis + ")",
                            markdown_of(*section.table, section.table->brief));
    }
  }
  return text;
}

}  // namespace

// Of several programs, those that pass get only a row.
std::string to_markdown(std::span<const ProgramReport> reports) {
  std::vector<const ProgramReport*> worst_first;
  for (const ProgramReport& report : reports) worst_first.push_back(&report);
  std::ranges::stable_sort(worst_first, std::greater(), &ProgramReport::verdict);
  Table table = {{"program", "verdict", "claims that hold", "findings"}};
  std::string details;
  for (const ProgramReport* report : worst_first) {
    const auto holding = std::ranges::count_if(
        report->claims, [](const ClaimReport& x) { return x.status == Status::Proved || x.status == Status::Held; });
    table.rows.push_back({report->path, std::string(name_of(report->verdict())),
                          fmt::format("{} of {}", holding, report->claims.size()),
                          whole(std::ssize(report->findings))});
    if (reports.size() == 1 || report->verdict() != Verdict::Pass) details += markdown_of(*report);
  }
  return fmt::format("## tpcheck: {}\n\n{}{}", name_of(verdict_of(reports)),
                     reports.size() == 1 ? "" : markdown_of(table, table.rows.size()), details);
}

}  // namespace tpcheck
