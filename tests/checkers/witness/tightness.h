#pragma once

#include "tests/checkers/commands/workspace.h"

namespace tpcheck::test {

// Requires that `prove` passes, and that no bound is more than `ratio` times the error of its replayed witness.
inline void require_tight(const std::string& program, double ratio) {
  const ProgramReport report = Workspace().prove(program);
  require_verdict(report, Verdict::Pass);
  INFO(program << to_text(report));
  REQUIRE_FALSE(report.bounds.empty());
  for (const BoundReport& bound : report.bounds) {
    CHECK(bound.found_error.value() <= bound.proved_error.value());
    CHECK(bound.proved_error.value() <= ratio * bound.found_error.value());
  }
}

}  // namespace tpcheck::test
