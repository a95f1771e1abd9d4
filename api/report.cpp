#include <array>
#include <ostream>

#include "api/conversions.h"

namespace tpcheck::api {

Report published(std::span<const ProgramReport> reports) {
  Report all = {.verdict = static_cast<Verdict>(exit_code(verdict_of(reports))), .json = to_json(reports)};
  for (const ProgramReport& report : reports) {
    for (const tpcheck::Finding& finding : report.findings) {
      all.findings.push_back({report.path, std::string(name_of(finding.kind)), finding.message, finding.tensor,
                              finding.target, finding.source.file, finding.source.line, finding.case_path});
    }
    for (const ClaimReport& claim : report.claims)
      all.claims.push_back({report.path, claim.line, claim.text, claim.target, std::string(name_of(claim.status))});
    for (const BoundReport& bound : report.bounds) {
      all.bounds.push_back(
          {report.path, bound.tensor, bound.target, bound.lo, bound.hi, bound.proved_error, bound.found_error});
    }
    all.notes.insert(all.notes.end(), report.notes.begin(), report.notes.end());
    all.text += to_text(report);
  }
  return all;
}

std::ostream& operator<<(std::ostream& stream, Verdict verdict) {
  using Own = tpcheck::Verdict;
  constexpr std::array kByExitCode = {Own::Pass, Own::Fail, Own::Error, Own::Undecided};
  return stream << name_of(kByExitCode.at(static_cast<size_t>(verdict)));
}

}  // namespace tpcheck::api
