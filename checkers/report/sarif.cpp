// SARIF 2.1.0: a result for each finding, and for each claim that is unknown.
#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>
#include <filesystem>

#include "checkers/report/document.h"
#include "checkers/report/json.h"

namespace tpcheck {
namespace {

// Code scanning matches a file by its path from the checkout, where a gate runs.
std::string uri_of(const std::string& file) {
  const std::filesystem::path whole = std::filesystem::absolute(file).lexically_normal();
  const std::filesystem::path relative = whole.lexically_proximate(std::filesystem::current_path());
  const bool is_inside = *relative.begin() != "..";
  std::string uri = is_inside ? "" : "file://";
  for (const unsigned char c : (is_inside ? relative : whole).string()) {
    const bool is_plain =
        std::isalnum(c) != 0 || std::string_view("/-._~").find(static_cast<char>(c)) != std::string::npos;
    uri += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return uri;
}

// A message has placeholders in braces, and links as Markdown does (sections 3.11.5 and 3.11.6).
std::string as_message(const std::string& text) {
  std::string message = well_formed(text);
  for (const auto& [special, plain] : {std::pair("{", "{{"), {"}", "}}"}, {"](", "\\]\\("}})
    boost::replace_all(message, special, plain);
  return message;
}

}  // namespace

std::string to_sarif(std::span<const ProgramReport> reports) {
  Json results = Json::array();
  std::set<std::string_view> kinds;
  for (const ProgramReport& report : reports) {
    const auto add = [&](std::string_view kind, Verdict verdict, const std::string& text, const Location& source) {
      const std::string& file = source.file.empty() ? report.path : source.file;
      Json place = {{"artifactLocation", {{"uri", uri_of(file.empty() ? "." : file)}}}};
      if (source.line > 0) place["region"] = {{"startLine", source.line}};
      kinds.insert(kind);
      results.push_back({{"ruleId", kind},
                         {"level", verdict >= Verdict::Fail ? "error" : "warning"},
                         {"message", {{"text", as_message(text)}}},
                         {"locations", Json::array({{{"physicalLocation", place}}})}});
    };
    for (const Finding& finding : report.findings) {
      std::vector<std::string> lines = details_of(finding);
      lines.insert(lines.begin(), finding.message + (finding.target.empty() ? "" : " on " + finding.target));
      add(name_of(finding.kind), report.verdict_of(finding), fmt::format("{}", fmt::join(lines, "\n")), finding.source);
    }
    for (const ClaimReport& claim : report.claims) {
      if (claim.status == Status::Unknown)
        add("unknown", Verdict::Undecided,
            fmt::format("{} is not decided on {}: {}", claim.text, claim.target, claim.reason),
            {claim.file, claim.line});
    }
  }
  Json rules = Json::array();
  for (const std::string_view kind : kinds)
    rules.push_back({{"id", kind}, {"shortDescription", {{"text", fmt::format("tpcheck: {}", kind)}}}});
  const Json run = {{"tool", {{"driver", {{"name", "tpcheck"}, {"version", version()}, {"rules", rules}}}}},
                    {"invocations", Json::array({{{"executionSuccessful", verdict_of(reports) != Verdict::Error},
                                                  {"exitCode", exit_code(verdict_of(reports))}}})},
                    {"results", results}};
  return text_of(
      Json{{"$schema", "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"},
           {"version", "2.1.0"},
           {"runs", Json::array({run})}});
}

}  // namespace tpcheck
