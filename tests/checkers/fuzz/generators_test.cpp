#include "checkers/witness/generators.h"

#include <set>

#include "checkers/fuzz/offspring.h"
#include "program/block_values.h"
#include "program/parser.h"
#include "program/values.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

const std::string kEveryKind = R"(dim T in 1..70
dim K in 32..512 step 32
dim H in {2, 5, 64}
steps T
input a : f16[T, K] in [-3, 700]
input b : bf16[T, K]
input mask : f32[H, T] in [-inf, 0]
input gate : f32[T] in [0.5, 0.9]
input codes : e4m3[H, T] in [-T, 2]
input index : i32[H] in [0, T - 1]
input flags : bool[T, H]
input wide : i64
input fixed : f32 in [2, 2]
param w : q4_1[H, K] in [-0.5, 0.25]
state h : f32[H] in [-1, 1]
next h = h / 2
)";

void require_declared(const Program& program, const Case& input) {
  INFO(input.origin);
  for (size_t dim = 0; dim < input.sizes.size(); ++dim) REQUIRE(program.dims[dim].admits(input.sizes[dim]));
  REQUIRE(input.steps <= program.steps->integer(input.sizes));
  for (const auto& tensors : {input.values, input.inputs_at(input.steps - 1)}) {
    for (const auto& [index, values] : tensors) {
      const TensorDecl& tensor = program.tensors[index];
      const Range range = value_range(tensor, box_of(input.sizes));
      INFO(tensor.name);
      REQUIRE(values.shape() == shape_at(tensor.shape, input.sizes));
      REQUIRE_FALSE(first_outside(values, range));
      if (tensor.blocks) REQUIRE_FALSE(first_invalid_block(values, range));
    }
  }
}

TEST_CASE("drawn cases and their offspring keep to the declared sizes and ranges", "[generators]") {
  const Program program = parse_program(kEveryKind, "t.tp");
  Random random(1);
  Script other(program, case_of(probe_of(program, draw_recipe(program, 1e4, 0))), 4);
  for (uint64_t seed = 0; seed < 400; ++seed) {
    const Case input = case_of(probe_of(program, draw_recipe(program, 1e4, seed)));
    require_declared(program, input);
    Script script(program, input, 4);
    for (int generation = 0; generation < 4; ++generation) {
      script = offspring(program, script, other, 1e4, random);
      require_declared(program, script.to_case(program));
    }
    other = script;
  }
}

TEST_CASE("the generators reach the inputs that break kernels", "[generators]") {
  const Program program = parse_program(
      "dim N in 1..2000\ninput x : f32[4, N] in [-500, 500]\n"
      "input z : f32[4, N] in [-500, 500]\noutput y : f32 = x - z\n",
      "t.tp");
  std::set<std::string> seen;
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    const Case input = case_of(probe_of(program, draw_recipe(program, 1e5, seed)));
    const int64_t length = input.sizes[0];
    const Tensor& x = input.values.at(0);
    const auto note = [&](const char* name, bool holds) { seen.insert(holds ? name : ""); };
    const auto in_row = [&](int64_t row, const std::function<bool(double, int64_t)>& test) {
      bool holds = length > 4;
      for (int64_t i = row * length; i < (row + 1) * length; ++i) holds = holds && test(x.value(i), i);
      return holds;
    };
    note("just past a tile", length > 32 && length % 32 == 1);
    note("the longest", length == 2000);
    note("a zero row among others",
         in_row(0, [](double v, auto) { return v == 0; }) && in_row(1, [](double v, auto) { return v != 0; }));
    note("all far below zero", in_row(0, [](double v, auto) { return v < -104; }));
    note("subnormals", in_row(0, [](double v, auto) { return v != 0 && std::abs(v) < 0x1p-126; }));
    note("a large mean", x.value(0) != x.value(1) && in_row(0, [&](double v, auto) {
                           return std::abs(v) > 400 && std::abs(v - x.value(0)) < 0.5;
                         }));
    note("equal tensors", in_row(0, [&](double v, int64_t i) { return v != 0 && v == input.values.at(1).value(i); }));
    note("opposite tensors",
         in_row(0, [&](double v, int64_t i) { return v != 0 && v == -input.values.at(1).value(i); }));
  }
  CHECK(seen == std::set<std::string>{"", "just past a tile", "the longest", "a zero row among others",
                                      "all far below zero", "subnormals", "a large mean", "equal tensors",
                                      "opposite tensors"});
}

}  // namespace
}  // namespace tpcheck::test
