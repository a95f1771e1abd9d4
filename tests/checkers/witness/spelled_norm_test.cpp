#include "tests/checkers/witness/tightness.h"

namespace tpcheck::test {
namespace {

constexpr const char* kCentred = "input x : bf16[4, 256] in [-8, 8]\nd = x - mean(x, keepdims = true)\n";

TEST_CASE("a LayerNorm that is spelled out has a tight bound", "[spelled]") {
  const std::string ending =
      GENERATE(as<std::string>(), "d * rsqrt(mean(d * d, keepdims = true) + 1e-5)",
               "d / sqrt(1e-5 + mean(d ^ 2, keepdims = true))", "rsqrt(sum(d * d, keepdims = true) + 1e-3) * d",
               "(x - mean(x, keepdims = true)) / sqrt(mean(d * d, keepdims = true) + 1e-5)");
  require_tight(kCentred + ("output y : bf16 = " + ending), 4);
}

TEST_CASE("a quotient that only looks like a norm is not bounded as one", "[spelled]") {
  const std::string ending =
      GENERATE(as<std::string>(), "d * rsqrt(mean(d * d, axis = 0, keepdims = true) + 1e-5)",
               "d * sqrt(mean(d * d, keepdims = true) + 1e-5)", "d / sqrt(mean(d ^ 4, keepdims = true) + 1e-5)");
  require_verdict(Workspace().prove(kCentred + ("output y : f32 = " + ending)), Verdict::Pass);
}

}  // namespace
}  // namespace tpcheck::test
