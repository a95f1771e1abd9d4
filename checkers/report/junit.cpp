// A suite for each program: a test for each claim, one for each finding, and one for the rest if that found nothing.
#include <fmt/format.h>

#include <algorithm>

#include "checkers/report/document.h"

namespace tpcheck {
namespace {

struct Tests {
  std::string xml;
  int count = 0;
  int failures = 0;
  int errors = 0;

  // What is undecided is an error, since a skipped test would leave the run green.
  void add(const std::string& path, const std::string& name, Verdict verdict, std::string_view type = "",
           const std::string& message = "", const std::string& body = "") {
    ++count;
    xml += fmt::format(R"(    <testcase classname="{}" name="{}")", as_markup(path), as_markup(name));
    if (verdict == Verdict::Pass) {
      xml += "/>\n";
      return;
    }
    ++(verdict == Verdict::Fail ? failures : errors);
    xml += fmt::format(">\n      <{0} type=\"{1}\" message=\"{2}\">{3}</{0}>\n    </testcase>\n",
                       verdict == Verdict::Fail ? "failure" : "error", type, as_markup(message), as_markup(body));
  }

  std::string totals() const { return fmt::format(R"(tests="{}" failures="{}" errors="{}")", count, failures, errors); }
};

Tests tests_of(const ProgramReport& report) {
  Tests tests;
  std::set<const Finding*> told;
  const auto body_of = [&](const Finding& finding) {
    told.insert(&finding);
    return fmt::format("{}\n{}", headline_of(finding, report), fmt::join(details_of(finding), "\n"));
  };
  for (const ClaimReport& claim : report.claims) {
    const auto refutation = std::ranges::find_if(report.findings, [&](const Finding& x) {
      return claim.status == Status::Refuted && x.kind == FindingKind::Refuted && x.source.line == claim.line &&
             x.target == claim.target && !told.contains(&x);
    });
    const bool has_case = refutation != report.findings.end();
    const Verdict verdict = claim.status == Status::Refuted   ? Verdict::Fail
                            : claim.status == Status::Unknown ? Verdict::Undecided
                                                              : Verdict::Pass;
    tests.add(report.path, fmt::format("{} (line {} on {})", claim.text, claim.line, claim.target), verdict,
              name_of(claim.status), has_case ? refutation->message : claim.reason,
              has_case ? body_of(*refutation) : "");
  }
  const int of_claims = tests.count;
  for (const Finding& finding : report.findings) {
    if (told.contains(&finding) || report.verdict_of(finding) == Verdict::Pass) continue;
    tests.add(report.path,
              fmt::format("finding {}: {} {}", tests.count - of_claims + 1, name_of(finding.kind), finding.tensor),
              report.verdict_of(finding), name_of(finding.kind), finding.message, body_of(finding));
  }
  if (tests.count == of_claims) tests.add(report.path, "no other fault", Verdict::Pass);
  return tests;
}

}  // namespace

std::string to_junit(std::span<const ProgramReport> reports) {
  Tests all;
  for (const ProgramReport& report : reports) {
    const Tests tests = tests_of(report);
    all.xml += fmt::format("  <testsuite name=\"{}\" {}>\n{}    <system-out>{}</system-out>\n  </testsuite>\n",
                           as_markup(report.path), tests.totals(), tests.xml, as_markup(to_text(report)));
    all.count += tests.count;
    all.failures += tests.failures;
    all.errors += tests.errors;
  }
  return fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"tpcheck\" {}>\n{}</testsuites>\n",
                     all.totals(), all.xml);
}

}  // namespace tpcheck
