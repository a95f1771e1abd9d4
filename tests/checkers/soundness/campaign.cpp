#include "tests/checkers/soundness/campaign.h"

#include <fmt/core.h>

#include "tests/checkers/soundness/language.h"
#include "tests/checkers/soundness/steering.h"

namespace tpcheck::test {
namespace {

// Shrinking ends when this work is spent. An examination takes some by its depth.
constexpr int kShrinkingWork = 300;
constexpr std::array kWorkOfDepth = {1, 2, 5, 20};

// The steered programs come nearest to their bounds, so they take a share too.
std::string program_of(const Recipe& recipe, Chooser& chooser) {
  static const std::vector<Rule> rules = error_rules();
  if (chooser.choose({11, 1}) == 0) return written("{program}", language(), recipe);
  return written(rules[chooser.choose(std::vector<int>(rules.size(), 1))].program, steering(), recipe);
}

std::string rdu_of(Chooser& chooser) {
  constexpr std::array kShipped = {"rdu", "rdu(chips = 2)", "rdu(chips = 8)", "rdu(chips = 2, machine = sn40l_sr)"};
  constexpr std::array kOwn = {"small_tiles", "spilling", "narrow_links"};
  if (chooser.choose({1, 1}) == 0) return kShipped[chooser.choose({1, 1, 1, 1})];
  const size_t chips = 1 + chooser.choose({1, 1, 2, 0, 1});
  return fmt::format("rdu(chips = {}, machine = \"{}/tests/checkers/soundness/machines/{}.json\")", chips,
                     TPCHECK_SOURCE_DIR, kOwn[chooser.choose({1, 1, 1})]);
}

Experiment experiment_of(const Recipe& recipe) {
  constexpr std::array<std::string_view, 4> kTargets = {"sm_80", "sm_89", "sm_90", kEmulator};
  Chooser chooser(recipe.trial);
  const size_t target = chooser.choose({2, 1, 2, 2, 4});
  Experiment experiment = {.target = target < kTargets.size() ? std::string(kTargets[target]) : rdu_of(chooser),
                           .depth = static_cast<Depth>(chooser.choose({291, 75, 32, 2})),
                           .seed = recipe.seed};
  // A dear proof is sharp, and deserves cases that come near it.
  experiment.cases = static_cast<Cases>(chooser.choose({experiment.depth == Depth::Rules ? 15 : 1, 4, 1}));
  experiment.program = program_of(recipe, chooser);
  return experiment;
}

}  // namespace

Experiment Campaign::experiment(uint64_t number) const { return experiment_of(drawn_recipe(seed_, number)); }

std::string Campaign::run(uint64_t number) {
  Examination result = examine(experiment(number), alter_);
  ++totals_["programs"];
  for (const auto& [what, times] : result.counts) totals_[what] += times;
  operations_.merge(result.operations);
  kernels_.merge(result.kernels);
  const bool is_violated = !result.violation.empty();
  ++totals_[is_violated                 ? "violations"
            : !result.discarded.empty() ? "programs discarded"
            : result.is_bounded         ? "programs with a finite bound"
                                        : "programs without a finite bound"];
  return is_violated ? shrunk_report(number) : "";
}

std::string Campaign::shrunk_report(uint64_t number) const {
  // Many recipes make the same experiment.
  std::map<Experiment, std::string> violations;
  int work = kShrinkingWork;
  const auto fails = [&](const Recipe& recipe) {
    const Experiment experiment = experiment_of(recipe);
    if (!violations.contains(experiment)) {
      if (work <= 0) return false;
      work -= kWorkOfDepth[static_cast<size_t>(experiment.depth)];
      violations[experiment] = examine(experiment, alter_).violation;
    }
    return !violations.at(experiment).empty();
  };
  fails(drawn_recipe(seed_, number));
  const Experiment smallest = experiment_of(shrunk_recipe(seed_, number, fails));
  return fmt::format("program {} of seed {}, shrunk, on {}:\n{}{}\n", number, seed_, smallest.target, smallest.program,
                     violations.at(smallest));
}

std::string Campaign::summary() const {
  std::string text;
  for (const auto& [what, times] : totals_) text += fmt::format("{:>9} {}\n", times, what);
  return text;
}

}  // namespace tpcheck::test
