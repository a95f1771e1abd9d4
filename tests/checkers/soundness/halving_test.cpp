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
constexpr uint64_t kProgramsOfRule = 64;

// An own error that is over twice what any target reaches. A smaller share of it must still be noticed.
struct Slack {
  int divisor = 2;
  std::string_view reason;
};

Slack slack_of(const Rule& rule) {
  static const std::map<std::string, Slack> slacks = {
      {"sqrt, any kernel", {4, "it covers x * rsqrtf(x), which the emulator does not use"}},
      {"softplus", {4, "it counts a fast logarithm even under `math ieee`"}},
      {"gelu, any kernel", {4, "it takes the ulps of erf at 1, twice their size below 1"}},
      {"gelu_tanh", {8, "it takes the ulps of tanh at 1, and every rounding of its argument one way"}},
      {"gelu_tanh, any kernel", {8, "it has a whole sigmoid's error where little of that reaches the result"}},
      {"matmul, codes", {8, "it has every scaling and addition err one way, and no case is built for that"}},
      {"log_softmax, any kernel", {4, "it adds up the errors of folding the maximum and of working in base 2"}},
      {"layernorm, any kernel", {4, "it covers Welford's method with merges, which the emulator does not make"}},
      {"attention, any kernel", {4, "it adds up the freedoms of all the permitted algorithms"}},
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
          .target = std::string(number < kProgramsOnExecutor && !rule.is_for_any_kernel ? executor : kEmulator),
          .cases = number % 8 >= 6   ? Cases::Searched
                   : number % 8 >= 4 ? Cases::Constructed
                                     : Cases::Patterns,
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
  for (uint64_t number = 0; number < kProgramsOfRule; ++number) {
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
               notice ? notice->target : "nothing", notice ? notice->programs : kProgramsOfRule,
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
