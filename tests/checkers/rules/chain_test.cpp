// The parts of a formula's proof: its slopes, the cuts of its sources, and its first-order bound.
#include <fmt/core.h>

#include "checkers/rules/chain/partition.h"
#include "checkers/rules/chain/sampling.h"
#include "checkers/rules/rules.h"
#include "numeric/random.h"
#include "program/parser.h"
#include "reference/evaluate.h"
#include "tests/checkers/rules/breach.h"
#include "tests/checkers/rules/draws.h"
#include "tests/checkers/rules/emulator.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

using rules::Element;
using rules::Source;

const Choices kSmooth = {"-{0}",      "abs({0})",  "sqrt({0})",     "rsqrt({0})",    "exp({0})",
                         "log({0})",  "log2({0})", "tanh({0})",     "sigmoid({0})",  "erf({0})",
                         "sin({0})",  "cos({0})",  "silu({0})",     "softplus({0})", "gelu({0})",
                         "{0} ^ 3",   "{0} ^ -2",  "{0} ^ {1}",     "{0} + {1}",     "{0} - {1}",
                         "{0} * {1}", "{0} / {1}", "min({0}, {1})", "max({0}, {1})", "gelu({0}, approximate = tanh)"};
const Choices kArithmetic = {"{0} + {1}", "{0} - {1}",     "{0} * {1}", "{0} / {1}", "{0} * {1} - {0} * {1} * 0.9",
                             "{0} ^ 2",   "{0} * 0.1",     "{0} - 0.7", "4 * {0}",   "{0} / 8",
                             "bf16({0})", "f16({0}) - {0}"};
const Choices kJumps = {"round({0})", "where({0} > {1}, {0}, 0.5 * {1})", "where({0} < 0.5, {0}, {0} * {0})"};

std::string filled(const std::string& form, const std::string& first, const std::string& second) {
  return "(" + fmt::format(fmt::runtime(form), first, second) + ")";
}

TEST_CASE("slopes give each function's change, and little more", "[chain]") {
  Random random(1, "slopes");
  for (const std::string& form : kSmooth) {
    INFO(form);
    const Program program =
        parse_program("input a : f32\ninput b : f32\noutput y : f32 = " + filled(form, "a", "b") + "\n", "test.tp");
    const Node& node = program.nodes[program.nodes[program.tensors.back().node].operands[0]];
    int told = 0;
    for (int trial = 0; trial < 400; ++trial) {
      const double reach = trial % 2 == 0 ? 1e-6 : 2;
      std::vector<Element> operands;
      for (const NodeId id : node.operands) {
        const auto* literal = std::get_if<op::Literal>(&program.nodes[id].operation);
        const double ideal = literal ? literal->value.lo : 8 * random.uniform() - 4;
        const double computed = literal ? ideal : ideal + reach * (2 * random.uniform() - 1);
        operands.push_back({point(ideal), point(computed), Drift::of(farthest(point(ideal), point(computed)))});
      }
      const Enclosure before = rules::exact_result(node, operands, &Element::ideal);
      const Enclosure after = rules::exact_result(node, operands, &Element::computed);
      if (!is_finite(hull(before, after))) continue;
      const std::optional<rules::Slopes> slopes = rules::slopes_of(node, operands, hull(before, after));
      if (!slopes) continue;
      Enclosure change = point(0);
      for (size_t i = 0; i < operands.size(); ++i)
        change = change + slopes->at(i) * (operands[i].computed - operands[i].ideal);
      REQUIRE(overlap(change, after - before));
      told += reach < 1 && change.hi - change.lo <= 1e-3 * magnitude(change) ? 1 : 0;
    }
    CHECK(told >= 80);
  }
}

void collect_values(const Source& source, const Enclosure& part, std::vector<double>& values) {
  if (const auto halves = source.halves(part)) {
    collect_values(source, halves->first, values);
    collect_values(source, halves->second, values);
  } else {
    REQUIRE(source.count(part) == 1);
    values.push_back(has_reals(part) ? part.lo : may_be(part, kPlusInfinity) ? kInfinity : -kInfinity);
  }
}

TEST_CASE("the cuts of a source reach each of its values once", "[chain]") {
  const Scalar type = GENERATE(Scalar::E4M3, Scalar::E5M2, Scalar::F16, Scalar::BF16, Scalar::I8, Scalar::Bool);
  const Format& format = format_of(type);
  std::set<double> expected;
  for (uint64_t bits = 0; bits < uint64_t{1} << (8 * format.bytes); ++bits) {
    if (!std::isnan(decode(bits, type))) expected.insert(decode(bits, type));
  }
  const Enclosure all = between(format.lowest, format.highest, spacing_exponent(type, 0),
                                format.has_infinity ? kPlusInfinity | kMinusInfinity : kNoSpecial);
  const Source source({all, all, {}}, type);
  std::vector<double> values;
  collect_values(source, all, values);
  std::ranges::sort(values);
  CHECK(std::ranges::equal(values, expected));
  CHECK(source.count(all) == static_cast<double>(expected.size()));
}

// Later lines read earlier ones, and repeat them, so that errors meet again on several paths.
std::string random_formula(Random& random) {
  const auto any_of = [&](const Choices& choices) { return choices[random.below(std::ssize(choices))]; };
  std::string text = any_of({"", "math ieee\n"}) + "input a : f32\ninput b : f32\n";
  Choices terms = {"a", "b"};
  for (int64_t steps = 2 + random.below(6); steps > 0; --steps) {
    const int64_t kind = random.below(10);
    const std::string value = filled(any_of(kind < 6   ? kArithmetic
                                            : kind < 9 ? kSmooth
                                                       : kJumps),
                                     terms.back(), any_of(terms));
    const std::string name = fmt::format("t{}", terms.size());
    const bool is_named = value.size() > 60 || random.below(2) == 0;
    if (is_named) text += fmt::format("{} = {}\n", name, value);
    terms.push_back(is_named ? name : value);
  }
  return text + fmt::format("output y : {} = {}\n", any_of({"f32", "f32", "f32", "bf16"}), terms.back());
}

// A random formula, with narrow ranges around random values of its inputs.
struct Trial {
  Trial(uint64_t seed, Kernels kernels)
      : random(seed, "formula"),
        text(random_formula(random)),
        program(parse_program(text, "test.tp")),
        plan(program, kernels),
        node(program.tensors.back().node),
        chain(plan, node) {
    const double scale = random.below(8) == 0 ? 1e-38 : 4;
    for (const int tensor : {0, 1})
      input.values[tensor] = Tensor::rounded(Scalar::F32, {}, std::array{scale * (1.3 * random.uniform() - 0.3)});
    const double width = power_of_two(-static_cast<int>(random.below(24)));
    for (const NodeId id : chain.sources) {
      if (const auto* leaf = std::get_if<op::Leaf>(&program.nodes[id].operation)) {
        const double value = input.values.at(leaf->tensor).value(0);
        const double reach = std::abs(value) * width;
        const Enclosure near = between(value - reach * random.uniform(), value + reach * random.uniform());
        sources.emplace_back(Element{near, near, {}}, Scalar::F32);
      } else {
        const Bound literal = rules::apply(plan, id, {}, {}, rules::Purpose::Proof);
        sources.emplace_back(Element{literal.ideal[0], literal.computed[0], literal.drift[0]}, std::nullopt);
      }
    }
  }

  Element bound() const {
    std::vector<Enclosure> parts;
    parts.reserve(sources.size());
    for (const Source& source : sources) parts.push_back(source.whole().ideal);
    return rules::FirstOrder(plan, chain, {}).bound_closely(sources, parts);
  }

  Random random;
  std::string text;
  Program program;
  Plan plan;
  NodeId node;
  rules::Chain chain;
  Case input;
  rules::Sources sources;
};

TEST_CASE("first-order bounds contain the error of every permitted kernel", "[chain]") {
  int trials = 0;
  int bounded = 0;
  REQUIRE(rc::check([&] {
    const uint64_t seed = any_seed();
    for (uint64_t i = 0; i < 20; ++i) {
      const Trial trial(seed + i, Kernels::Any);
      const Element bound = trial.bound();
      const Enclosure ideal = reference::evaluate(trial.program, trial.input, {trial.node}).at(trial.node)[0];
      for (uint64_t kernel = 0; kernel < 12; ++kernel) {
        const Enclosure value = point(emulate(trial.program, trial.input, false, kernel)[trial.node][0]);
        if (!holds_value(bound.computed, value) || !overlap(bound.ideal, ideal) ||
            certain_error(value, ideal) > bound.drift.at(magnitude(ideal)).value)
          RC_FAIL(fmt::format("{}seed {}, kernel {}: {} against {}", trial.text, seed + i, kernel, value.lo, ideal.lo));
      }
      ++trials;
      bounded += bound.error().bounded() ? 1 : 0;
    }
  }));
  CHECK(bounded * 2 > trials);
}

TEST_CASE("first-order bounds contain the worst error of correctly rounded operations, and are near it", "[chain]") {
  int trials = 0;
  int near = 0;
  REQUIRE(rc::check([&] {
    const uint64_t seed = any_seed();
    for (uint64_t i = 0; i < 10; ++i) {
      const Trial trial(seed + i, Kernels::BuiltIn);
      const double bound = trial.bound().error().value;
      if (bound == kInfinity) continue;
      // The ideal in doubles has an error of its own.
      const auto error = [](double computed, double ideal) {
        return rules::sampled_error(computed, ideal) - 1e-13 * std::abs(ideal);
      };
      const rules::Hunt hunt = {.score = error, .seed = seed, .effort = 4e3};
      const double worst = rules::worst_samples(trial.program, trial.chain, {trial.sources}, hunt).front().score;
      if (worst > bound * (1 + 1e-6)) RC_FAIL(fmt::format("{}seed {}: {} over {}", trial.text, seed + i, worst, bound));
      ++trials;
      near += bound <= 2 * worst ? 1 : 0;
    }
  }));
  CHECK(near * 3 > trials);
}

}  // namespace
}  // namespace tpcheck::test
