#include "tests/checkers/commands/workspace.h"

namespace tpcheck::test {
namespace {

TEST_CASE("without the search, a proof runs no case", "[prove]") {
  Workspace space;
  space.options.searches = false;
  const ProgramReport report = space.prove("input x : f32[8] in [-3, 3]\noutput y : bf16 = x");
  CHECK(report.bounds.at(0).proved_error == 0x1p-7);
  CHECK_FALSE(report.bounds.at(0).found_error);
}

}  // namespace
}  // namespace tpcheck::test
