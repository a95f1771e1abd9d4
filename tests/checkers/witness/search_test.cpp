#include "tests/checkers/witness/tightness.h"

namespace tpcheck::test {
namespace {

TEST_CASE("the worst input of a rounding is found", "[search]") {
  require_tight("input x : f32[8] in [-3, 3]\noutput y : bf16 = x", 1.01);
}

}  // namespace
}  // namespace tpcheck::test
