// A test of soundness is worth only the faults that it would find. So each rule is made wrong in turn.
#include <fmt/format.h>
#include <tbb/global_control.h>

#include "tests/checkers/soundness/examination.h"
#include "tests/checkers/soundness/steering.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

using Part = Rule::Part;

constexpr uint64_t kProgramsOnExecutor = 24;
constexpr uint64_t kPrograms = 64;

// An own error that is over twice what any target reaches. A smaller share of it must still be noticed.
struct Slack {
  int divisor = 2;
  std::string_view reason;
};

Slack slack_of(const Rule& rule) {
  static const std::map<std::string, Slack> slacks = {
      {"sqrt, fast", {4, "it covers x * rsqrtf(x), which no target uses"}},
      {"silu", {4, "it counts a fast division, which only `math fast` permits"}},
      {"softplus", {4, "it counts a fast logarithm, which only `math fast` permits"}},
      {"gelu", {4, "it counts ulps of erf at 1, twice their size below 1"}},
      {"gelu, fast", {4, "the same"}},
      {"gelu_tanh", {8, "the same, for tanh"}},
      {"gelu_tanh, fast", {8, "the same"}},
      {"matmul, tensor cores", {8, "it has every term lose all that it can"}},
      {"matmul, codes", {16, "it has every scaling and addition err one way"}},
      {"softmax", {4, "it has every exponential and the division err one way"}},
      {"log_softmax", {4, "it has every exponential and the logarithm err one way"}},
      {"rmsnorm", {4, "it has every rounding and a fast root err one way"}},
      {"l2norm", {4, "the same"}},
      {"layernorm", {4, "the same"}},
      {"attention", {8, "it has every score, exponential and sum err one way"}},
  };
  return rule.part == Part::Own && slacks.contains(rule.name) ? slacks.at(rule.name) : Slack{};
}

// The kinds that have nothing to halve.
std::set<std::string> without_rule(Part part) {
  // A comparison's error is bounded by the distance between its ranges alone.
  std::set<std::string> kinds = {"dim", "iota", "<", "<=", "==", "!=", "and", "or", "not", "//", "%"};
  if (part == Part::Carried) {
    kinds.insert({"input", "literal"});
  } else {
    kinds.insert({"negation", "round", "floor", "ceil", "min", "max", "where", "amax", "amin", "topk", "transpose",
                  "reshape", "slice", "concat", "repeat", "gather"});
  }
  return kinds;
}

struct Notice {
  std::string target;
  uint64_t programs = 0;
};

Experiment steered(const Rule& rule, uint64_t number) {
  const Recipe recipe = drawn_recipe(1, number);
  const std::string_view executor = number % 2 == 0 ? "sm_80" : "sm_90";
  return {.program = written(rule.program, steering(), recipe),
          .target = std::string(number < kProgramsOnExecutor ? executor : kEmulator),
          .cases = number % 8 >= 6 ? Cases::Searched : Cases::Patterns,
          .seed = recipe.seed,
          .effort = 0.02};
}

std::optional<Notice> first_notice(const Rule& rule, int divisor) {
  const auto weaken = [&](Plan& plan) {
    const auto weight = rule.part == Part::Own ? &Plan::NodePlan::own_weight : &Plan::NodePlan::carried_weight;
    for (size_t id = 0; id < plan.nodes.size(); ++id) {
      if (kind_of(plan.program.nodes[id]) == rule.kind) plan.nodes[id].*weight = 1.0 / divisor;
    }
  };
  for (uint64_t number = 0; number < kPrograms; ++number) {
    const Experiment experiment = steered(rule, number);
    const Examination weakened = examine(experiment, weaken);
    INFO(experiment.program << weakened.discarded << weakened.violation);
    REQUIRE(weakened.discarded.empty());
    if (weakened.violation.empty()) continue;
    // Only the weight may be at fault.
    const std::string unweakened = examine(experiment).violation;
    INFO(unweakened);
    CHECK(unweakened.empty());
    CHECK(weakened.violation.starts_with("against the rules"));
    return Notice{experiment.target, number + 1};
  }
  return std::nullopt;
}

TEST_CASE("the test of soundness notices each rule being halved", "[halving]") {
  const tbb::global_control one_thread(tbb::global_control::max_allowed_parallelism, 1);
  constexpr std::string_view kRow = "{:<36}{:<9}{:<7}{:<12}{:<10}{}\n";
  fmt::print(kRow, "rule", "error", "times", "noticed on", "programs", "why not at half");
  for (const Rule& rule : error_rules()) {
    const Slack slack = slack_of(rule);
    int divisor = 2;
    std::optional<Notice> notice = first_notice(rule, divisor);
    while (!notice && divisor < slack.divisor) notice = first_notice(rule, divisor *= 2);
    fmt::print(kRow, rule.name, rule.part == Part::Own ? "own" : "carried", fmt::format("1/{}", divisor),
               notice ? notice->target : "nothing", notice ? notice->programs : kPrograms,
               divisor > 2 ? slack.reason : "");
    INFO(rule.name);
    CHECK(notice);
  }
  fmt::print("No error of their own: {}\nNo rule for a carried error: {}\n", fmt::join(without_rule(Part::Own), " "),
             fmt::join(without_rule(Part::Carried), " "));
}

TEST_CASE("each kind of operation has its rules halved, or has none", "[halving]") {
  for (const Part part : {Part::Own, Part::Carried}) {
    std::set<std::string> kinds = without_rule(part);
    for (const Rule& rule : error_rules()) {
      if (rule.part == part) kinds.insert(rule.kind);
    }
    CHECK(kinds == all_kinds());
  }
}

}  // namespace
}  // namespace tpcheck::test
