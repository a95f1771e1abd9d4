#include "checkers/report/report.h"

#include <algorithm>

namespace tpcheck {

std::string_view name_of(Verdict verdict) {
  switch (verdict) {
    case Verdict::Pass: return "pass";
    case Verdict::Undecided: return "undecided";
    case Verdict::Fail: return "fail";
    case Verdict::Error: return "error";
  }
  TPCHECK_UNREACHABLE();
}

std::string_view name_of(Status status) {
  switch (status) {
    case Status::Proved: return "proved";
    case Status::Held: return "held";
    case Status::Refuted: return "refuted";
    case Status::Unknown: return "unknown";
  }
  TPCHECK_UNREACHABLE();
}

int exit_code(Verdict verdict) {
  switch (verdict) {
    case Verdict::Pass: return 0;
    case Verdict::Fail: return 1;
    case Verdict::Error: return 2;
    case Verdict::Undecided: return 3;
  }
  TPCHECK_UNREACHABLE();
}

std::string_view version() { return TPCHECK_VERSION; }

Verdict ProgramReport::verdict_of(const Finding& finding) const {
  if (bad_input && &finding == &findings.back()) return Verdict::Error;
  if (finding.kind == FindingKind::Coarse) return Verdict::Pass;
  return finding.kind == FindingKind::Unsupported ? Verdict::Undecided : Verdict::Fail;
}

Verdict ProgramReport::verdict() const {
  Verdict result = bad_input ? Verdict::Error : Verdict::Pass;
  for (const Finding& finding : findings) result = std::max(result, verdict_of(finding));
  for (const ClaimReport& claim : claims) {
    if (claim.status == Status::Unknown) result = std::max(result, Verdict::Undecided);
  }
  return result;
}

Verdict verdict_of(std::span<const ProgramReport> reports) {
  Verdict result = Verdict::Pass;
  for (const ProgramReport& report : reports) result = std::max(result, report.verdict());
  return result;
}

}  // namespace tpcheck
