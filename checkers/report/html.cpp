#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>

#include "checkers/report/document.h"
#include "checkers/report/json.h"

namespace tpcheck {
namespace {

std::string badge(const std::string& basis) {
  return basis.empty() ? "" : fmt::format(R"(<span class="badge {0}">{0}</span> )", basis);
}

std::string html_of(const Cell& cell) {
  return fmt::format("<td{}{}>{}</td>",
                     cell.key ? fmt::format(R"( data-key="{:.6g}")", std::clamp(*cell.key, -1e308, 1e308)) : "",
                     cell.heat ? fmt::format(R"( style="--heat:{:.2f}")", *cell.heat) : "", as_markup(cell.text));
}

std::string html_of(const Table& table, bool can_sort = true) {
  std::string html = fmt::format(R"(<div class="scroll{}"><table><thead><tr>)", table.is_heat_map ? " heat" : "");
  for (const std::string& column : table.columns)
    html += can_sort ? fmt::format("<th><button>{}</button></th>", as_markup(column))
                     : fmt::format("<th>{}</th>", as_markup(column));
  html += "</tr></thead><tbody>\n";
  for (const std::vector<Cell>& row : table.rows) {
    html += "<tr>";
    for (const Cell& cell : row) html += html_of(cell);
    html += "</tr>\n";
  }
  return html + "</tbody></table></div>\n";
}

// page.js draws it. With each `<` escaped, no name can end the element that holds the data.
std::string html_of(const Plot& plot, const std::string& title) {
  Json series = Json::array();
  for (const Plot::Series& one : plot.series) series.push_back({{"name", one.name}, {"points", one.points}});
  Json marks = Json::array();
  for (const auto& [name, x] : plot.marks) marks.push_back({{"name", name}, {"x", x}});
  const Json data = {{"histogram", plot.kind == Plot::Kind::Histogram},
                     {"logarithmic", plot.kind == Plot::Kind::LogarithmicLines},
                     {"x", plot.x_label},
                     {"y", plot.y_label},
                     {"labels", plot.labels},
                     {"marks", marks},
                     {"series", series}};
  return fmt::format(
      R"(<figure><div><canvas role="img" aria-label="{}"></canvas></div><script type="application/json">{}</script></figure>)",
      as_markup(title), boost::replace_all_copy(text_of(data, -1), "<", "\\u003c"));
}

std::string html_of(const Section& section) {
  return fmt::format("<section><h2>{} {}</h2><p>{}</p>\n{}{}{}</section>\n", as_markup(section.title),
                     badge(section.basis), as_markup(section.text),
                     section.plot ? html_of(*section.plot, section.title) : "",
                     section.table ? html_of(*section.table) : "",
                     section.code.empty() ? "" : fmt::format("<pre>{}</pre>", as_markup(section.code)));
}

std::string findings_of(const ProgramReport& report) {
  std::string html = R"(<ol class="findings">)";
  for (const Finding& finding : report.findings) {
    const std::string details = fmt::format("{}", fmt::join(details_of(finding), "\n"));
    html += fmt::format("<li>{}{}</li>\n", as_markup(headline_of(finding, report)),
                        details.empty() ? "" : R"(<pre style="white-space:pre-wrap">)" + as_markup(details) + "</pre>");
  }
  return html + "</ol>";
}

std::string conclusion_of(const ProgramReport& report) {
  std::string html = R"(<section id="conclusion"><h2>Conclusion</h2>)" + findings_of(report) + "<dl>\n";
  const auto add = [&](const std::string& basis, const std::string& text) {
    html += fmt::format("<dt>{}</dt><dd>{}</dd>\n", badge(basis), as_markup(text));
  };
  for (const auto& sentences : {conclusion_of_claims(report), conclusion_of_audit(report)}) {
    for (const Sentence& sentence : sentences) add(sentence.basis.empty() ? "note" : sentence.basis, sentence.text);
  }
  for (const std::string& note : report.notes) add("note", note);
  return html + "</dl></section>\n";
}

Section provenance_of(const AuditReport& audit) {
  std::vector<std::string> versions;
  versions.reserve(audit.versions.size());
  for (const auto& [name, number] : audit.versions) versions.push_back(fmt::format("{} {}", name, number));
  return {.title = "To repeat it",
          .text = fmt::format("{}. The seed was {}.", fmt::join(versions, ", "), audit.seed),
          .code = audit.command};
}

// It has no style sheet or script, so it takes the look of the page around it.
std::string embedded(const ProgramReport& report, bool is_open) {
  if (report.audit) {
    return fmt::format(
        R"(<iframe sandbox="allow-scripts" title="Numerics audit" width="100%" height="640" srcdoc="{}"></iframe>)",
        as_markup(to_html(report)));
  }
  const Verdict verdict = report.verdict();
  const char* colour = verdict == Verdict::Pass ? "#2da44e" : verdict == Verdict::Undecided ? "#bf8700" : "#e5484d";
  std::string html =
      fmt::format(R"(<details{}><summary><code>{}</code>: <b style="color:{}">{}</b></summary>{})",
                  is_open ? " open" : "", as_markup(report.path), colour, name_of(verdict), findings_of(report));
  for (const Section& section : sections_of_claims(report)) html += html_of(*section.table, false);
  std::vector<std::string> remarks = report.notes;
  for (const FuzzReport& fuzzing : report.fuzzing) remarks.push_back(to_text(fuzzing));
  for (const std::string& remark : remarks) html += fmt::format("<p>{}</p>\n", as_markup(remark));
  return html + "</details>\n";
}

}  // namespace

std::string to_embedded_html(std::span<const ProgramReport> reports) {
  std::string html;
  for (const ProgramReport& report : reports)
    html += embedded(report, reports.size() == 1 || report.verdict() != Verdict::Pass);
  return html;
}

std::string to_html(const ProgramReport& report) {
  const std::map<std::string_view, std::string_view> files = {
#include "page.inc"
  };
  std::string body = conclusion_of(report);
  for (const auto& sections : {plots_of_audit(report), sections_of_claims(report), tables_of_audit(report)}) {
    for (const Section& section : sections) body += html_of(section);
  }
  if (report.audit) body += html_of(provenance_of(*report.audit));
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>{1}: {0}</title><style>{3}</style></head>
<body><h1>Numerics audit <span class="badge {1}">{1}</span></h1><p class="subject">{0}</p>
{2}<script>{4}</script><script>{5}</script></body></html>
)",
                     as_markup(report.path), name_of(report.verdict()), body, files.at("page.css"),
                     files.at("chart.min.js"), files.at("page.js"));
}

}  // namespace tpcheck
