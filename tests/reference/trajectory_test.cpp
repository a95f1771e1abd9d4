#include <fmt/core.h>

#include "numeric/big_float.h"
#include "program/parser.h"
#include "reference/ideal.h"
#include "reference/precise_states.h"
#include "tests/support/test.h"

namespace tpcheck::reference {
namespace {

constexpr int kSteps = 150;

Program with_update(const std::string& shape, const std::string& update) {
  return parse_program(fmt::format(R"(steps {}
input key : f32[2, 4] in [-1, 1]
input v : f32[2, 3] in [-1, 1]
input a : f32[2, 1, 1] in [0.98, 1]
input gates : f32[2, 1, 4] in [0.98, 1]
input b : f32[2, 1, 1] in [0.8, 1.9]
input reset : f32[2, 1, 1] in [0, 1]
state s : f32[{}] = uniform(-1, 1)
k = l2norm(key, eps = 1e-6)
row = k[:, None, :]
column = k[:, :, None]
value = v[:, :, None]
next s = {}
output y : f32 = tanh(sum(s * 3)))",
                                   kSteps, shape, update),
                       "test.tp");
}

// The widest enclosure of the state and the output at the last step. Each step must hold the values that 4096 bits
// give.
double last_width(const Program& program, int64_t state_effort) {
  const Case input = data_case(program, {}, 7);
  const int state = program.find_tensor("s").value_or(0);
  const NodeId next = program.tensors[state].node;
  const NodeId output = program.tensors.back().node;
  int64_t effort = std::numeric_limits<int64_t>::max();
  PreciseStates<BigFloat<1233>> precise(program, input, effort, 1);
  Ideal ideal(program, input, {next, output}, 0);
  ideal.allow_for_states(state_effort);
  for (int64_t step = 0; step < kSteps; ++step) {
    if (step > 0) ideal.advance(input.inputs_at(step));
    const auto& exact = precise.after(step + 1).at(state);
    for (int64_t i = 0; i < std::ssize(exact); ++i) {
      REQUIRE(is_narrow(to_doubles(exact[i]), 0x1p-50));
      REQUIRE(overlap(ideal[next][i], to_doubles(exact[i])));
    }
  }
  double width = 0;
  for (const NodeId node : {next, output}) {
    for (const Enclosure& x : ideal[node].cells()) width = std::max(width, x.hi - x.lo);
  }
  return width;
}

TEST_CASE("delta rules stay narrow however they are spelled", "[trajectory]") {
  const std::vector<std::pair<std::string, std::string>> updates = {
      {"2, 3, 4", "a * s + b * (value - a * matmul(s, column)) * row"},
      {"2, 3, 4", "a * s + matmul(b * (value - sum(a * s * row, keepdims = true)), row)"},
      {"2, 4, 3", "a * s + column * (b * (transpose(value) - matmul(row, s * a)))"},
      {"2, 4, 3", "transpose(a * transpose(s) - b * a * matmul(transpose(s), column) * row + value * row)"},
      {"2, 3, 4", "gates * s + b * (value - matmul(gates * s, column)) * row"},
      {"2, 3, 4", "gates * (s - b * matmul(s, column) * row) + value * row"},
      {"2, 3, 4", "where(reset > 0.99, 0, bf16(-s + b * matmul(s, column) * row) / (2 - a)) + value * row"},
  };
  for (const auto& [shape, update] : updates) {
    INFO(update);
    CHECK(last_width(with_update(shape, update), 0) < 1e-9);
  }
}

TEST_CASE("a linear loop that expands is still enclosed", "[trajectory]") {
  for (const char* update : {"a * s + 0.3 * matmul(s, column) * row + value", "s - 3 * b * matmul(s, column) * row",
                             "s + matmul(s, column) * row[:, :, ::-1] - sum(s, keepdims = true) * gates / 4"}) {
    INFO(update);
    CHECK(last_width(with_update("2, 3, 4", update), 0) > 0);
  }
}

TEST_CASE("the second tier follows a recurrence that the first cannot", "[trajectory]") {
  const Program program =
      with_update("2, 3, 4", "tanh(0.5 * matmul(s, 2 * column * row - (iota(4)[:, None] == iota(4))) * 2) + value / 8");
  const Program cancelling = with_update("2, 3, 4", "3 * s - 2.2 * s - 0.1 * sin(s) + value");
  CHECK(last_width(cancelling, 0) > 1);
  CHECK(last_width(program, 10'000'000) < 1e-8);
  CHECK(last_width(cancelling, 10'000'000) < 1e-8);
}

}  // namespace
}  // namespace tpcheck::reference
