#include "tests/checkers/solver/support.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

const std::string kPair = "input a : f32[8] in [-9, 9]; input b : f32[8] in [-9, 9]; ";

TEST_CASE("a range is proved to its very end, and not a little further", "[solver][ranges]") {
  const auto [text, lo, hi] = GENERATE(table<std::string, double, double>({
      {"math ieee; input x : f32[8] in [-1000, 1000]; output y : f32 = x - floor(x)", 0, 1},
      {"math ieee; input a : f32[8] in [-9, 9]; input b : f32[8] in [1e-7, 9]; output y : f32 = a / (abs(a) + abs(b))",
       -1, 1},
      {"math ieee; " + kPair + "output y : f32 = max(a, b) - min(a, b)", 0, 18},
      {"math ieee; " + kPair + "output y : bf16 = where(a > b, a - b, b - a)", 0, 18},
      {"input x : f32[8] in [-1e6, 1e6]; output y : f32 = x - round(x)", -0.5, 0.5},
      {"input x : f32[8]; output y : f32 = where(abs(x) < 2, x, 0) * 2", -4, 4},
      {"input a : i8[8]; input b : i16[8]; output y : i32 = (a + b) - b", -128, 127},
  }));
  CAPTURE(text);
  const Problem p(text);
  CHECK(p.in_range(lo, hi).proved);
  CHECK_FALSE(p.in_range(lo + 1e-5, hi).proved);
  CHECK_FALSE(p.in_range(lo, hi - 1e-5).proved);
}

TEST_CASE("an error is proved, and half of it is not", "[solver][ranges]") {
  const auto [text, absolute, relative] = GENERATE(table<std::string, double, double>({
      {"input a : f32[8] in [-1, 1]; input b : f32[8] in [-100, 100]; output y : f32 = (a + b) - b", 4e-6, 0},
      {"math ieee; " + kPair + "output y : f32 = where(a > b, a - b, b - a)", 1e-44, 6e-8},
      {"input x : f32[8] in [-1, 1]; output y : f32 = round(x * 127) / 127", 0.0079, 0},
      {"math ieee; input x : f32[8] in [-99, 99]; output y : f32 = x - floor(x)", 3e-8, 0},
      {"math ieee; input a : f32[8] in [1, 9]; input b : f32[8] in [1, 9]; output y : f32 = a / (a + b)", 0, 1.3e-7},
  }));
  CAPTURE(text);
  const Problem p(text);
  CHECK(p.error(absolute, relative).proved);
  CHECK_FALSE(p.error(absolute / 2, relative / 2).proved);
}

TEST_CASE("a subtraction that cancels is exact", "[solver][ranges]") {
  const auto within = [](const std::string& factor) {
    return Problem("math ieee; " + kPair + "output y : f32 = where(a <= " + factor + " * b and b <= " + factor +
                   " * a, a - b, 0)");
  };
  CHECK(within("2").error(0).proved);
  CHECK_FALSE(within("4").error(1e-8).proved);
}

TEST_CASE("each liberty of the plan counts against a range", "[solver][ranges]") {
  // Fusing, skipping a rounding, a fast division, and a flush.
  CHECK_FALSE(Problem("math ieee; " + kPair + "output y : f32 = a * b - a * b").in_range(0, 1).proved);
  CHECK_FALSE(Problem("math ieee; " + kPair + "n : bf16 = a; output y : f32 = n - n").in_range(-1e-3, 1e-3).proved);
  CHECK_FALSE(Problem("input a : f32[8] in [1, 9]; output y : f32 = a / a").in_range(0, 1).proved);
  CHECK(Problem("math ieee; input a : f32[8] in [1, 9]; output y : f32 = a / a").in_range(1, 1).proved);
  const Problem spread(kPair + "output y : f32 = max(a, b) - min(a, b)");
  CHECK(contains(spread.in_range(0, 18).reason, "flushes a subnormal"));
  CHECK(spread.in_range(-1e-37, 18).proved);
}

TEST_CASE("a range needs a defined ideal, and may hold an infinity", "[solver][ranges]") {
  const Problem undefined("input x : bf16[8] in [0, 1]; output y : bool = 1 / (x - 0.5) > 0");
  CHECK(contains(undefined.in_range(0, 1).reason, "the ideal is undefined"));
  const Problem square("input x : f32[8]; output y : f16 = abs(x)");
  CHECK(square.in_range(0, kInfinity).proved);
  CHECK_FALSE(square.in_range(0, 1e30).proved);
  CHECK_FALSE(square.in_range(kInfinity, kInfinity).proved);
}

}  // namespace
}  // namespace tpcheck::test
