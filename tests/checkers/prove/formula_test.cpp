// Proofs of elementwise formulas, and the inputs that come near them.
#include <fmt/core.h>

#include <regex>

#include "checkers/prove/prover.h"
#include "program/parser.h"
#include "tests/checkers/witness/tightness.h"

namespace tpcheck::test {
namespace {

NodeFacts proved(const std::string& text, Kernels kernels = Kernels::BuiltIn) {
  const Program program = parse_program(text, "test.tp");
  return prove(Plan(program, kernels)).bounds.at(program.find_tensor("y").value());
}

bool proves_claims(const std::string& text, Kernels kernels = Kernels::BuiltIn) {
  const Program program = parse_program(text, "test.tp");
  return prove(Plan(program, kernels)).open.empty();
}

std::string benchmark(const std::string& name) {
  return read_file(source_dir() / "bench" / "proofs" / ("fpbench_" + name + ".tp"));
}

TEST_CASE("FPBench's formulas match their peers, however they are spelled", "[formula]") {
  const std::string text =
      benchmark(GENERATE("doppler1", "rigid_body1", "turbine1", "verhulst", "sine", "kepler0", "jet_engine"));
  const double peer = std::stod(text.substr(std::string("# peer ").size()));
  const std::string as_tensors = "dim N in 1..512\n" + std::regex_replace(text, std::regex("f32 in"), "f32[N] in");
  const std::string with_powers = std::regex_replace(text, std::regex(R"(([-+=(] ?)(\w+) \* \2\b)"), "$1$2 ^ 2");
  for (const std::string& spelling : {as_tensors, with_powers}) {
    INFO(spelling);
    CHECK(proved(spelling).error <= 1.02 * peer);
  }
  CHECK(proved(text).error <= 1.02 * peer);
  require_tight(text, 1.6);
}

TEST_CASE("one small input is swept", "[formula]") {
  const std::string function = GENERATE("gelu", "silu", "exp", "sigmoid", "tanh");
  const std::string type = GENERATE("bf16", "f16");
  require_tight(fmt::format("input x : {0}[64] in [-9, 7]\noutput y : {0} = {1}(x)\n", type, function), 1.002);
}

TEST_CASE("a sweep finds the least range, and follows each value through several roundings", "[formula]") {
  const Enclosure range = proved("input x : bf16[8] in [0, 1]\noutput y : f32 = x * (1 - x)\n").computed;
  CHECK(range.lo == 0);
  CHECK(range.hi == 0.25);
  require_tight("input a : e4m3[8]\ninput b : e4m3[8]\noutput y : bf16 = a * b + a\n", 1.001);
  require_tight("input x : bf16[8] in [-5, 5]\nh : bf16 = x * 1.1\noutput y : f16 = h * h - x\n", 1.05);
  CHECK(proves_claims("input x : i8[8] in [0, 15]\noutput y : f32 = (x * x - x) / 2\nprove y in [0, 105]\n"));
}

TEST_CASE("witnesses respect broadcasting, slices and constants", "[formula]") {
  require_tight(
      "input x : f32[8, 64] in [-3, 5]\ninput s : f32 in [0.3, 1.7]\ninput b : f32[64] in [-1, 2]\n"
      "output y : f32 = x * s + b\n",
      1.05);
  require_tight("input x : bf16[4, 128] in [-6, 6]\noutput y : bf16 = silu(x[:, :64]) * x[:, 64:]\n", 1.02);
  require_tight(
      "input x : f32[2, 3] in [0, 1]\nparam w : f32[3] = [100.1, 0.3, -7]\nparam v : f32[3] = [0.01, 50.3, 1]\n"
      "output y : f32 = x * w * v\n",
      1.05);
}

TEST_CASE("witnesses find the few values at which a jump goes the wrong way", "[formula]") {
  const std::string formula = GENERATE("where(x > 1.1, x * 3, x / 3) - x", "floor(x * 0.3)", "round(x * 0.7)",
                                       "ceil(x * z)", "where(x * 0.37 > z, x, z)");
  require_tight("input x : f32[4] in [1, 100]\ninput z : f32[4] in [1, 30]\noutput y : f32 = " + formula + "\n", 1.5);
}

TEST_CASE("a jump that goes the wrong way refutes a claim", "[formula]") {
  require_verdict(Workspace().check("input x : f32[4] in [1, 100]\noutput y : f32 = floor(x * 0.3)\nprove exact(y)\n"),
                  Verdict::Fail);
}

TEST_CASE("a claim about a formula is proved, or refuted at a point", "[formula]") {
  struct Example {
    std::string program, holds, fails;
  };
  const Example example = GENERATE(
      Example{"input x : f32[4] in [0, 1]\noutput y : f32 = x * (1 - x)\n", "y in [0, 0.250001]", "y in [0, 0.249999]"},
      Example{"input x : f32 in [1, 1000]\noutput y : f32 = sqrt(x + 1) - sqrt(x)\n", "error(y) <= 0 + 1.7e-4 * abs(y)",
              "error(y) <= 0 + 1.2e-4 * abs(y)"},
      Example{"input x : f16 in [-10, 10]\noutput y : f16 = exp(x)\n", "error(y) <= 3e-8 + 4.885e-4 * abs(y)",
              "error(y) <= 3e-8 + 4.8e-4 * abs(y)"},
      Example{benchmark("kepler0"), "y in [20.86, 95.91]", "y in [20.86, 95.9]"},
      Example{benchmark("rigid_body1"), "error(y) <= 1.145e-4", "error(y) <= 1.05e-4"},
      Example{benchmark("doppler1"), "error(y) <= 4.86e-5", "error(y) <= 4e-5"});
  require_verdict(Workspace().check(example.program + "prove " + example.holds + "\n"), Verdict::Pass);
  require_verdict(Workspace().check(example.program + "prove " + example.fails + "\n"), Verdict::Fail);
}

TEST_CASE("errors cancel only where every reader sees the same value", "[formula]") {
  const std::string start = "math ieee\ninput a : f32 in [1, 3]\ninput b : f32 in [1, 3]\n";
  const std::string quotients = start + "q = a / b\noutput y : f32 = q - 0.96875 * q\n";
  CHECK(proved(quotients).error < 0.5 * proved(quotients, Kernels::Any).error);
  CHECK_FALSE(proves_claims(start + "output y : f32 = a * b - a * b\nprove error(y) <= 1e-7\n"));
  CHECK_FALSE(proves_claims(start + "output y : f32 = bf16(a, sr) - bf16(a, sr)\nprove error(y) <= 1e-3\n"));
}

TEST_CASE("scaling by a power of two adds no rounding", "[formula]") {
  const std::string start = "math ieee\ninput x : f32 in [1, 3]\noutput y : f32 = ";
  for (const Kernels kernels : {Kernels::BuiltIn, Kernels::Any})
    CHECK(proved(start + "(x / 3) * 8 / 2\n", kernels).error == 4 * proved(start + "x / 3\n", kernels).error);
}

TEST_CASE("a formula is sharpened before a sum reads it", "[formula]") {
  const NodeFacts sum = proved("input x : f32[200] in [0, 1]\noutput y : f32 = sum(x * (1 - x))\n");
  CHECK(sum.computed.hi >= 50);
  CHECK(sum.computed.hi <= 50.5);
  CHECK(sum.error <= 1.2 * proved("input x : f32[200] in [0, 0.25]\noutput y : f32 = sum(x)\n").error + 200 * 0x1p-25);
}

TEST_CASE("a formula may start from a sum, and is bounded at its worst size", "[formula]") {
  const std::string rest = "input x : f32[T, N] in [0, 1]\noutput y : f32 = sigmoid(mean(x) - 8)\n";
  const double worst = proved("dim T = 1\ndim N = 1000\n" + rest).error;
  const double all = proved("dim T in 1..64\ndim N in 200..1000 step 200\n" + rest).error;
  CHECK(worst < 4e-9);
  CHECK(all >= 0.99 * worst);
  CHECK(all <= 1.05 * worst);
}

}  // namespace
}  // namespace tpcheck::test
