#include "checkers/rules/plain_rounding.h"

#include <fmt/core.h>

#include "checkers/rules/rules.h"
#include "numeric/random.h"
#include "program/parser.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

// Of every magnitude that the type holds and below, at ties, and from points to wide ones.
Enclosure any_enclosure(Scalar type, Random& random) {
  const int least = spacing_exponent(type, 0) - 3;
  const int exponent = least + static_cast<int>(random.below(exponent_of(format_of(type).highest) - 2 - least));
  const double size = std::ldexp(1 + random.uniform(), exponent);
  const double tie = round_to(size, type) + power_of_two(spacing_exponent(type, size) - 1);
  const double lo = std::array{size, -size, tie, -tie, 0.0}[random.below(5)];
  return between(lo, lo + (random.below(2) == 0 ? 0 : std::ldexp(size, -static_cast<int>(random.below(40)))));
}

TEST_CASE("the plain rounding allows just what the general rule does", "[rules]") {
  const Scalar type = GENERATE(Scalar::F32, Scalar::F16, Scalar::BF16, Scalar::E4M3, Scalar::E5M2);
  const std::string lines =
      GENERATE("output y : {} = x", "math ieee\noutput y : {} = x", "y : {} = x\noutput z : f64 = y");
  const std::string source = GENERATE("f32", "f64");
  const Program program = parse_program(
      fmt::format("input x : {}[2000]\n", source) + fmt::format(fmt::runtime(lines), name_of(type)), "t.tp");
  const Plan plan(program, Kernels::Any);
  const NodeId id = program.tensors[1].node;
  if (type == Scalar::F32 && source == "f32") return;  // That is no rounding.
  Random random(1, "plain");
  Grid<Enclosure> operand(extents_of({2000}), {2000});
  for (int64_t i = 0; i < operand.size(); ++i) operand[i] = any_enclosure(type, random);
  const std::map<NodeId, Bound> bounds = {{0, rules::leaf_bound(operand, std::nullopt)}};
  const Grid<Enclosure> plain = rules::rounded_plainly(plan, id, bounds).value();
  const Grid<Enclosure> general = rules::apply(plan, id, bounds, {}, rules::Purpose::Proof).computed;
  for (int64_t i = 0; i < operand.size(); ++i) {
    INFO(fmt::format("{} of [{:a}, {:a}]", lines, operand[i].lo, operand[i].hi));
    REQUIRE(std::pair(plain[i].lo, plain[i].hi) == std::pair(general[i].lo, general[i].hi));
    REQUIRE(plain[i].quantum <= std::min(quantum_of(plain[i].lo), quantum_of(plain[i].hi)));
  }
}

}  // namespace
}  // namespace tpcheck::test
