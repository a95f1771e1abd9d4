#include <fmt/core.h>

#include "checkers/witness/constructions.h"
#include "program/parser.h"
#include "tests/checkers/witness/tightness.h"

namespace tpcheck::test {
namespace {

std::string of_two(const std::string& a, const std::string& b, const std::string& range, const std::string& output) {
  return fmt::format("input a : {0} in {2}\ninput b : {1} in {2}\noutput y : {3}\n", a, b, range, output);
}

TEST_CASE("sums are proved to within their worst inputs", "[sum]") {
  const auto [input, output, ratio] = GENERATE(table<std::string, std::string, double>({
      {"f32[1000] in [-0.3, 0.7]", "f32 = sum(x)", 1.1},
      {"f32[4, 300] in [0.1, 3]", "f32 = sum(x)", 1.1},
      {"bf16[4096] in [-0.3, 0.7]", "f32 = sum(x)", 1.3},
      {"bf16[256] in [0, 5]", "f32 = sum(x, order = pairwise)", 1.4},
      {"bf16[2] in [0, 5]", "f32 = sum(x, order = sequential)", 1.01},
      {"e5m2[1000] in [-7, 2]", "f32 = sum(x, order = pairwise)", 1.3},
      {"f32[100, 32] in [-7, 2]", "f32 = mean(x, axis = 0)", 1.3},
      {"f32[300] in [0, 5]", "f32 = cumsum(x)", 1.3},
      {"f32[300] in [-7, 2]", "bf16 = mean(x)", 1.01},
      {"f32[300] in [-7, 2]", "f16(rz) = sum(x)", 1.01},
      {"f32[300] in [-7, 2]", "f32 = sum(x * x)", 1.3},
      {"bf16[40] in [0.1, 3]", "f32 = sum(x, acc = bf16, order = sequential)", 1.3},
  }));
  require_tight(fmt::format("input x : {}\noutput y : {}\n", input, output), ratio);
}

TEST_CASE("products are proved to within their worst inputs", "[sum]") {
  const auto [a, b, range, output, ratio] = GENERATE(table<std::string, std::string, std::string, std::string, double>({
      {"f32[1, 256]", "f32[256, 1]", "[-1, 1]", "f32 = matmul(a, b, order = sequential)", 1.01},
      {"bf16[1, 1000]", "bf16[1000, 1]", "[0.1, 3]", "f32 = matmul(a, b, order = pairwise)", 1.5},
      {"f32[24, 100]", "f32[100, 24]", "[-7, 2]", "f32 = matmul(a, b)", 1.1},
      {"f32[1, 200]", "f32[200, 64]", "[0, 5]", "f32 = matmul(a, b)", 1.3},
      {"f32[1, 600]", "f32[2, 600]", "[-0.3, 0.7]", "f32 = matmul(a, transpose(b))", 1.2},
      {"bf16[1, 1000]", "bf16[1000, 2]", "[-0.3, 0.7]", "bf16 = matmul(a, b)", 1.01},
      {"e4m3[100]", "e4m3[100]", "[-1, 1]", "f32 = sum(a * b, order = pairwise)", 1.01},
      {"f32[2, 300]", "f32[300]", "[-7, 2]", "f32 = sum(a * b)", 1.3},
  }));
  require_tight(of_two(a, b, range, output), ratio);
}

TEST_CASE("tensor cores are proved to within their worst inputs, on each target", "[sum]") {
  const auto [type, range, ratio] = GENERATE(table<std::string, std::string, double>(
      {{"bf16", "[-1, 1]", 1.4}, {"f16", "[-0.3, 0.7]", 1.1}, {"tf32", "[0.1, 3]", 1.1}, {"e5m2", "[-7, 2]", 1.9}}));
  require_tight("target sm_80, sm_90\n" + of_two(type + "[1, 1000]", type + "[1000, 1]", range, "f32 = matmul(a, b)"),
                ratio);
}

TEST_CASE("weights, rounded operands and a bias count in the worst input", "[sum]") {
  require_tight(R"(input x : bf16[1, 500] in [-1, 1]
                   param w : bf16[4, 500] = normal(0, 0.02)
                   output y : f32 = matmul(x, transpose(w)))",
                1.6);
  require_tight(R"(input x : f32[1, 500] in [0.1, 3]
                   param w : f32[500, 4] = normal(0, 1)
                   output y : f32 = matmul(x, w, order = sequential))",
                1.05);
  require_tight(R"(input x : f32[2, 300] in [0, 5]
                   input w : f32[300, 2] in [-0.3, 0.7]
                   xb : bf16 = x
                   wb : bf16 = w
                   output y : f32 = matmul(xb, wb))",
                1.05);
  require_tight(R"(input x : bf16[2, 300] in [-7, 2]
                   input w : bf16[300, 2] in [0.1, 3]
                   input c : f32[2] in [-900, 10]
                   output y : bf16 = matmul(x, w) * 0.3 + c)",
                1.01);
}

TEST_CASE("constructed terms keep to their ranges, and other sites get none", "[sum]") {
  const auto [text, is_built] = GENERATE(table<std::string, bool>({
      {"input x : bf16[3, 50] in [0.3, 0.31]\noutput y : bf16 = -sum(x * 0.1, axis = 0)", true},
      {"input x : i8[50] in [-100, 3]\ninput s : f32 in [0.1, 0.3]\noutput y : f32 = sum(x * s)", true},
      {"input x : f64[9] in [1e-9, 3]\noutput y : f64 = cumsum(x, acc = f64, order = pairwise)", true},
      {"input x : e4m3[5, 5] in [-448, -1]\noutput y : f32 = matmul(x, x, acc = bf16(rz))", true},
      {"input x : f32[9] in [0, 1]\ninput w : f32[9] in [-1, 1]\noutput y : f32 = sum(exp(x) * w)", true},
      {"input x : f32[9] in [0, 1]\noutput y : f32 = sum(exp(x) * x)", false},
      {"input x : f32[1] in [1, 1]\noutput y : f32 = sum(x)", true},
      {"input x : f32[9] in [0, 0]\noutput y : f32 = sum(x)", false},
      {"input x : f32[9]\noutput y : f32 = sum(x)", false},
      {"input x : i8[9]\noutput y : i32 = sum(x, acc = i32)", false},
      {"input x : f32[9] in [0, 1]\noutput y : f32 = sum(exp(x)) + amax(x)", false},
      {"input x : f32[32] in [0, 1]\noutput y : f32 = sum(quant(x))", false},
  }));
  CAPTURE(text);
  const Program program = parse_program(text, "site.tp");
  const Plan plan(program, GENERATE(Kernels::BuiltIn, Kernels::Any));
  const Case constants = constant_part(program, {});
  int built = 0;
  for (NodeId id = 0; id < std::ssize(program.nodes); ++id) {
    for (const Construction& construction : witness::of_sum({plan, constants, program.find_tensor("y").value(), id})) {
      ++built;
      for (const auto& [tensor, values] : construction.values) {
        const Range range = value_range(program.tensors[tensor], {});
        for (int64_t i = 0; i < values.size(); ++i)
          REQUIRE((values.value(i) >= range.lo && values.value(i) <= range.hi));
      }
    }
  }
  CHECK((built > 0) == is_built);
}

TEST_CASE("a sum in f64 may have a lane whose largest terms are zero", "[witness]") {
  require_tight(R"(input x : bf16[4, 32] in [0, 1 / 32]
param w : bf16[2, 32] in [-20, 100] = normal(2, 9)
output y : tf32 = matmul(x, transpose(w), acc = f64))",
                2);
}

}  // namespace
}  // namespace tpcheck::test
