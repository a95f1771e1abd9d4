#include "checkers/solver/claims.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tests/checkers/solver/evaluate.h"
#include "tests/checkers/solver/support.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

void require_proof(const SolverAnswer& answer) {
  CAPTURE(answer.reason);
  REQUIRE(answer.proved);
}

// Whether a candidate is in range, and makes the built-in kernels' arithmetic give a `wrong` result.
template <class Wrong>
bool refutes(const Problem& p, const SolverAnswer& answer, const Wrong& wrong) {
  return std::any_of(answer.candidates.begin(), answer.candidates.end(), [&](const Inputs& inputs) {
    for (const auto& [tensor, value] : inputs) {
      const TensorDecl& decl = p.program.tensors[tensor];
      const Enclosure range = p.facts(decl.node).computed;
      REQUIRE((range.lo <= value && value <= range.hi && round_to(value, decl.type.type) == value));
    }
    return wrong(Evaluation(p.program, 0)(inputs), ideal(p.program, inputs));
  });
}

bool is_not_finite(double computed, long double ideal) { return !std::isfinite(computed) || std::isnan(ideal); }
bool is_not_exact(double computed, long double ideal) { return computed != ideal; }

TEST_CASE("finite is proved where intervals lose a correlation", "[solver]") {
  const std::string text = GENERATE(
      "input x : f32[8]; output y : f32 = where(x > 0.01, log(x), 0)",
      "math ieee; input x : f32[8]; output y : f16 = where(x > 0, log(x), 0)",
      "input x : f32[8]; output y : f16 = x / sqrt(x * x + 1)",
      "input x : bf16[8] in [-1e10, 1e10]; output y : f16 = x * rsqrt(x * x + 1e-5)",
      "input x : f32[8]; output y : e4m3 = x / (abs(x) + 1)",
      "input a : i32[8]; input d : i32[8]; output y : f32 = where(d != 0, a / d, 0)",
      "input a : i16[8]; input d : i16[8]; output y : i32 = where(d != 0, a // d, 0)",
      "input a : f16[8]; input d : f16[8]; output y : f32 = where(d != 0, a / d, 0)",
      "input a : f32[8]; input b : f32[8]; output y : f16 = 1 / (abs(a - b) + 0.5)",
      "input x : f32[8] in [-100, 100]; output y : f16 = 1 / (x * x - 2 * x + 2)",
      "input x : f32[8] in [-100, 100]; output y : f16 = 1 / (x ^ 2 - 2 * x + 2)",
      "input a : f32[8] in [0, 9]; input b : f32[8] in [0, 9]; output y : f16 = 1 / (a * a + b * b - a * b + 1)",
      "input a : f32[8] in [-9, 9]; input b : f32[8] in [-9, 9]; output y : f16 = a / sqrt(a * a + b * b + 1e-12)",
      "input a : f32[8] in [0, 1e9]; input b : f32[8] in [1e-9, 1e9]; output y : e4m3 = a / (a + b)",
      "input x : f32[8] in [-9, 9]; output y : f32 = where(abs(x) <= 1, sqrt(1 - x * x), 0)",
      "math ieee; input a : f32[8] in [-9, 9]; input b : f32[8] in [-9, 9]; output y : f32 = sqrt(max(a, b) - b)",
      "input x : f32[8] in [1, 1000]; output y : f32 = sqrt(x - floor(x))",
      "input x : f32[8]; output y : f32 = where(x > 20, x, log(1 + exp(x)))",
      "input x : f32[8] in [-6e4, 6e4]; output y : f16 = where(x > 0, x, exp(x) - 1)",
      "input x : f32[8]; output y : f16 = where(x < 11, exp(x), 0)",
      "input x : f32[8]; output y : f16 = 1 / (1 + exp(-x))",
      "input a : f16[8]; input b : f16[8]; m = max(a, b); output y : f32 = log(exp(a - m) + exp(b - m))",
      "input x : f16[8]; output y : f32 = where(abs(x) > 0.5, sin(x) / tanh(x), 1)",
      "input x : f16[8]; output y : f32 = exp(where(x > 0, -x, -inf))",
      "input x : f16[8]; n : bf16 = x * x; output y : f32 = where(n > 0.001, 1 / n, 0)",
      "input x : f32[8]; output y : e4m3(sat) = x * x",
      // Each of these has a pole between two values of the type.
      "input x : bf16[8] in [-4, 4]; output y : f32 = 1 / (x - 0.7)",
      "input x : bf16[8] in [-4, 4]; output y : f32 = 1 / (x * x - 2)",
      "input x : f32[8] in [-4, 4]; output y : f32 = where(x != 1, 1 / (x - 1), 0)",
      "input a : i8[8]; input b : i8[8]; output y : f32 = 1 / (a - b + 0.5)",
      "input a : i8[8]; input b : i8[8]; output y : i32 = a // (2 * a - 4 * b + 1)");
  CAPTURE(text);
  require_proof(Problem(text).finite());
}

TEST_CASE("a false finite claim gives an input that refutes it", "[solver]") {
  const std::string text =
      GENERATE("input x : f32[8]; output y : f32 = where(x >= 0, log(x), 0)",
               "input x : f32[8] in [-1, 1]; output y : f16 = x / sqrt(x * x)",
               "input x : f32[8] in [-9, 9]; output y : f32 = x / (abs(x) - 1)",
               "input a : f32[8]; input d : f32[8]; output y : f32 = where(d != 0, a / d, 0)",
               "input a : i32[8]; input d : i32[8]; output y : f32 = where(d != 1, a / d, 0)",
               "input a : i16[8]; input d : i16[8]; output y : i32 = a // (d - 1234)",
               "input a : f32[8]; input b : f32[8]; output y : f32 = 1 / (abs(a - b) - 0.5)",
               "input x : bf16[8] in [-100, 100]; output y : f32 = 1 / (x * x - 2 * x + 1)",
               "input x : bf16[8] in [-4, 4]; output y : f32 = 1 / (x - 0.71875)",
               "input x : f32[8] in [-4, 4]; output y : f32 = 1 / (x - 0.7)",
               "input x : bf16[8] in [1.1, 4]; input z : bf16[8] in [1.1, 4]; output y : f32 = 1 / (x * z - 3.140625)",
               "input x : f32[8] in [1.1, 4]; input z : f32[8] in [1.1, 4]; output y : f32 = 1 / (x * z - 3.14159)",
               "input a : f16[8] in [0, 256]; input b : f16[8] in [-256, 0]; output y : f16 = a * b + 10",
               "input x : f32[8]; output y : f16 = where(x < 11.2, exp(x), 0)",
               "input x : f32[8] in [-5, 5]; output y : f32 = 1 / (exp(x - 1.25) - 1)",
               "input x : f32[8] in [0, 100]; output y : f32 = exp(x) / (1 + exp(x))",
               "input x : f32[8] in [-500, 500]; n : e4m3 = x; output y : f32 = n",
               "input x : f32[8] in [0.1, 1]; n : bf16 = x; output y : f32 = sqrt(n - x)",
               "input x : f16[8] in [-1, 1]; output y : f16(sat) = 1 / (x - 0.25)");
  CAPTURE(text);
  const Problem p(text);
  const SolverAnswer answer = p.finite();
  CHECK_FALSE(answer.proved);
  CHECK(refutes(p, answer, is_not_finite));
}

TEST_CASE("finite is not proved where only another permitted evaluation fails", "[solver]") {
  const std::string text =
      GENERATE("math ieee; input a : f32[8] in [1, 2]; output y : f32 = sqrt(a * a - a * a)",
               "math ieee; input a : f32[8] in [1, 2]; t = a * a; output y : f32 = sqrt(t - t)",
               "math ieee; input a : f32[8] in [1, 2]; n : bf16 = a; output y : f32 = sqrt(n - n)",
               "math ieee; input a : f32[8] in [0, 1e9]; n : f16(sat) = a; output y : f16 = n",
               "math ieee; input a : f32[8] in [0, 9]; n : i32 = a; output y : f32 = where(n != 0, 1 / n, 0)",
               "math ieee; input a : f64[8] in [1e-60, 1]; output y : f64 = log(a)",
               "input x : f32[8]; output y : f32 = where(x > 0, log(x), 0)",
               "input x : f32[8] in [1, 2]; output y : f32 = sqrt(1 - x / x)",
               "input x : f32[8] in [1, 3e38]; output y : f32 = log(x / x)",
               "input a : i32[8] in [0, 46341]; output y : f32 = sqrt(a * a)");
  CAPTURE(text);
  CHECK(contains(Problem(text).finite().reason, "the plan permits an infinity or a NaN"));
}

TEST_CASE("finite needs a defined ideal", "[solver]") {
  const SolverAnswer answer = Problem("input x : bf16[8] in [0, 1]; output y : bool = 1 / (x - 0.5) > 0").finite();
  CHECK(contains(answer.reason, "the ideal is undefined"));
  CHECK(answer.candidates.at(0) == Inputs{{0, 0.5}});
}

TEST_CASE("a pole that the rules see past does not hide an undefined ideal", "[solver]") {
  // At x = 0 the ideal of `e` is exp(-inf) = 0, and that of `y` is undefined.
  const Problem p("input x : f16[8] in [0, 1]; e = exp(-1 / x); output y : bool = e / e > 0");
  const NodeId e = p.program.tensors[1].node;
  const auto facts = [&](NodeId id) {
    return id == e ? NodeFacts{{0, 0.5, kNoQuantum, kNoSpecial}, 0x1p-20} : p.facts(id);
  };
  CHECK_FALSE(p.finite(facts).proved);
}

TEST_CASE("exact is proved", "[solver]") {
  const std::string text = GENERATE(
      "input a : bf16[8] in [1, 2]; input b : bf16[8] in [1, 2]; output y : f32 = a * b",
      "input a : bf16[8] in [1, 2]; input b : bf16[8] in [1, 2]; output y : f32 = a * a - b * b",
      "input a : f16[8]; input b : f16[8]; output y : f32 = a * b",
      "math ieee; input x : bf16[8] in [-1e30, 1e30]; output y : bf16 = x * 2",
      "math ieee; input x : bf16[8] in [1, 100]; output y : bf16 = x / 4",
      "math ieee; input x : f32[8] in [0, 1e30]; output y : f32 = x - floor(x)",
      "input x : f32[8] in [1, 1000]; output y : f32 = x - floor(x)",
      "input a : f32[8] in [1, 2]; input b : f32[8] in [1, 2]; output y : f32 = a - b",
      "math ieee; input x : f32[8]; output y : f32 = where(x > 0.5, x, 0)",
      "input x : f16[8]; output y : f16 = where(x > 0.1, x, -x)",
      "input a : i8[8]; input b : i16[8]; output y : i8 = (a + b) - b",
      "input a : i16[8]; input b : i16[8]; output y : i32 = a * a - b * b",
      "input a : i32[8] in [-46340, 46340]; input b : i32[8] in [-46340, 46340]; output y : i32 = a * a - b * b",
      "input a : i32[8]; input b : i32[8]; output y : i32 = (a + b) - b", "input a : i32[8]; output y : u8 = a % 256",
      "input a : i8[8]; input b : i8[8] in [1, 9]; output y : i8 = a // b * b + a % b",
      "input a : i8[8] in [-16, 16]; input b : i8[8] in [-16, 16]; p : bf16 = a; q : bf16 = b; output y : bf16 = p * q",
      "input a : i8[8]; input b : i8[8]; output y : bf16 = a + b",
      "input x : f16[8]; output y : i8 = clamp(round(x), -128, 127)", "input x : e4m3[8]; output y : f16 = x");
  CAPTURE(text);
  require_proof(Problem(text).exact());
}

TEST_CASE("a false exact claim gives an input that refutes it", "[solver]") {
  const std::string text =
      GENERATE("input a : bf16[8] in [1, 2]; input b : bf16[8] in [1, 2]; output y : f16 = a * b",
               "input a : bf16[8] in [-2, 2]; input b : bf16[8] in [-2, 2]; output y : f32 = a * b",
               "math ieee; input x : bf16[8]; output y : bf16 = x * 2",
               "math ieee; input x : bf16[8] in [0, 1]; output y : bf16 = x / 2",
               "input x : f32[8] in [-1, 1]; output y : f32 = x - floor(x)",
               "input a : f32[8] in [1, 2]; input b : f32[8] in [1, 4.5]; output y : f32 = a - b",
               "math ieee; input x : f32[8]; output y : f32 = where(x > 0.1, x, 0)",
               "input x : f16[8]; output y : f32 = max(x, 0.1)",
               "input a : i32[8] in [0, 46341]; input b : i8[8] in [0, 9]; output y : i32 = a * a + b",
               "input a : i32[8]; input b : i32[8]; output y : i32 = (a + b) // 2",
               "input a : i16[8]; input b : i16[8]; n : i8 = a + b; output y : i16 = n - b",
               "input a : i16[8]; output y : u8 = a % 257",
               "input a : i8[8] in [-19, 19]; input b : i8[8] in [-16, 16]; output y : bf16 = a * b",
               "input a : i32[8] in [0, 16777217]; output y : f32 = a",
               "input x : f16[8]; output y : i8 = clamp(round(x), -128, 128)",
               "input x : f16[8] in [0, 0.01]; n : bf16 = x; output y : f16 = n");
  CAPTURE(text);
  const Problem p(text);
  const SolverAnswer answer = p.exact();
  CHECK_FALSE(answer.proved);
  CHECK(refutes(p, answer, is_not_exact));
}

TEST_CASE("exact is not proved where only another permitted evaluation errs", "[solver]") {
  CHECK(contains(Problem("input x : bf16[8] in [-1, 1]; output y : bf16 = x * 2").exact().reason, "`math fast`"));
  CHECK(contains(Problem("input x : bf16[8] in [1, 9]; output y : f32 = x * 3 / 3").exact().reason, "`math fast`"));
  CHECK_FALSE(Problem("input a : i32[8]; input b : i32[8]; output y : i32(sat) = (a + b) - b").exact().proved);
  CHECK(contains(Problem("input x : f32[8]; output y : f64 = x").exact().reason, "`math fast`"));
  CHECK_FALSE(Problem("math ieee; input x : f64[8] in [1, 2]; output y : f64 = x * 2").exact().proved);
  CHECK_FALSE(Problem("math ieee; input x : f64[8] in [1e50, 1e60]; output y : f64 = x * 2").exact().proved);
  CHECK_FALSE(
      Problem("input x : f16[8] in [0, 9999]; n : i32 = floor(x); output y : i32 = n * (n + 1)").exact().proved);
}

TEST_CASE("what a chain reads is a variable within its facts", "[solver]") {
  const auto finite = [](const std::string& result, const NodeFacts& of_others) {
    const Problem p("input x : f32[8, 8] in [1, 2]; s = sum(x); t = transpose(x); output y : f32 = " + result);
    return p.finite([&](NodeId id) {
      const Operation& operation = p.program.nodes[id].operation;
      const bool is_other = std::holds_alternative<op::Reshape>(operation);
      return is_other ? of_others : std::holds_alternative<op::Transpose>(operation) ? p.facts(0) : p.facts(id);
    });
  };
  const Enclosure reals{-100, 100, kNoQuantum, kNoSpecial};
  CHECK(finite("where(s > 0.01, 1 / s, 0)", {reals, 1e-3}).proved);
  CHECK_FALSE(finite("where(s > 0.01, 1 / s, 0)", {reals, kInfinity}).proved);
  CHECK_FALSE(finite("where(s > 0.01, s, 0)", {{-100, 100, kNoQuantum, kPlusInfinity}, 1e-3}).proved);
  CHECK_FALSE(finite("where(s != 0, 1 / s, 0)", {reals, 1e-3}).proved);
  CHECK(finite("where(s != 0, 1 / s, 0)", {{-100, 100, -10, kNoSpecial}, 0}).proved);
  // The computed sum is never negative, but the ideal one may be.
  CHECK_FALSE(finite("sqrt(s)", {{0, 100, kNoQuantum, kNoSpecial}, 1e-3}).proved);
  // A transpose reads another element.
  CHECK(finite("sqrt(x - x)", {}).proved);
  CHECK_FALSE(finite("sqrt(x - t)", {}).proved);
  CHECK(finite("1 / (t - 1.375)", {}).candidates.at(0) == Inputs{{0, 1.375}});
}

TEST_CASE("a rounded softmax is not taken for a function of the unrounded one", "[solver]") {
  const Problem p("input x : f32[8]; s = softmax(x); r : f16 = s; output y : f32 = sqrt(r - s * 0.9995)");
  const auto facts = [&](NodeId id) {
    const Operation& operation = p.program.nodes[id].operation;
    const bool is_probability =
        std::holds_alternative<op::Normalize>(operation) || p.program.nodes[id].type == Scalar::F16;
    return is_probability ? NodeFacts{{0.25, 1, kNoQuantum, kNoSpecial}, 1e-3} : p.facts(id);
  };
  CHECK_FALSE(p.finite(facts).proved);
}

TEST_CASE("a hopeless query gives up", "[solver]") {
  std::string text = "input a : f32[8] in [-1, 1]; input b : f32[8] in [-1, 1]; t0 = a; ";
  for (int i = 0; i < 200; ++i) text += fmt::format("t{1} = t{0} * t{0} / (2 + b * t{0}) - a; ", i, i + 1);
  const Problem p(text + "output y : f32 = t200");
  CHECK_FALSE(p.finite().proved);
  CHECK_FALSE(p.exact().proved);

  // True, since 2^47 - 115 is prime, but only trying to factor it can show that.
  const Problem prime(
      "input a : i64[8] in [2, 2e9]; input b : i64[8] in [2, 2e9]; "
      "output y : f32 = where(a * b == 140737488355213, 0.1, 0)");
  CHECK(contains(prime.exact().reason, "Z3 reached its limit"));
}

}  // namespace
}  // namespace tpcheck::test
