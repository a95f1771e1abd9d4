#include "checkers/witness/probes.h"

#include <algorithm>

#include "checkers/witness/block_patterns.h"
#include "checkers/witness/cost.h"
#include "checkers/witness/generators.h"
#include "checkers/witness/sizes.h"
#include "core/arithmetic.h"

namespace tpcheck {
namespace {

// In the units of case_cost.
constexpr double kAllCases = 3e7;
constexpr double kWholeSweep = 1e7;

// Of the cases that RapidCheck draws. The built-in kernels have their own tests.
struct Draws {
  int count;
  double work;
};
constexpr Draws kDrawsForUsers = {600, 5e6};
constexpr Draws kDrawsForBuiltIn = {24, 5e5};
constexpr double kDrawnCase = 2e4;

constexpr auto kPatterns = static_cast<int>(kPatternNames.size());

// Most cases take few steps. Some take as many as the program does, if this much work pays for them.
constexpr int64_t kFewSteps = 5;
constexpr double kShortRun = 5e4;
constexpr double kLongRun = 4e6;
constexpr double kDataRun = 3e9;

// The steps of a long run, which goes on to the end of a claim that is for more of them than the program takes.
int64_t long_steps(const Program& program, const Sizes& sizes) {
  int64_t steps = program.steps->integer(sizes);
  for (const Claim& claim : program.claims) steps = std::max(steps, claim.steps ? claim.steps->integer(sizes) : 0);
  return static_cast<int64_t>(std::min(kLongRun / case_cost(program, sizes), static_cast<double>(steps)));
}

struct Timing {
  int64_t steps = 1;
  Course course = Course::Fresh;
};

constexpr std::array<std::pair<Pattern, Course>, 5> kLongRuns = {{{Pattern::Uniform, Course::Steady},
                                                                  {Pattern::Highest, Course::Steady},
                                                                  {Pattern::Lowest, Course::Steady},
                                                                  {Pattern::OneSign, Course::Silent},
                                                                  {Pattern::OneSign, Course::Fresh}}};

// Every other case takes the choices that hardware most likely makes.
Probe pattern_probe(const Program& program, const Sizes& sizes, const std::map<int, Pattern>& patterns, Timing timing,
                    uint64_t seed, uint64_t number) {
  Random random(seed, "patterns", number);
  Recipe recipe = {.sizes = sizes, .steps = timing.steps, .course = timing.course, .seed = random.bits()};
  recipe.choice_seed = number % 2 == 0 ? 0 : random.bits() >> 32;
  for (const auto& [tensor, pattern] : patterns) recipe.fills[tensor] = {pattern};
  return probe_of(program, recipe);
}

// A product of two one-hot or sparse tensors is nearly all zeros, so only one tensor takes such a pattern. When
// `mixed`, each of the others has a pattern of its own.
std::map<int, Pattern> draw_patterns(const std::vector<int>& varying, Pattern lead, bool mixed, int round,
                                     Random& random) {
  std::map<int, Pattern> patterns;
  const bool is_sparse = lead == Pattern::OneHot || lead == Pattern::Sparse;
  for (size_t i = 0; i < varying.size(); ++i) {
    const bool leads = i == round % varying.size();
    patterns[varying[i]] = leads       ? lead
                           : mixed     ? static_cast<Pattern>(random.below(kPatterns))
                           : is_sparse ? Pattern::Moderate
                                       : lead;
  }
  return patterns;
}

bool has_blocks(const Program& program) {
  return std::ranges::any_of(program.tensors, [](const TensorDecl& tensor) { return tensor.blocks.has_value(); }) ||
         std::ranges::any_of(program.nodes,
                             [](const Node& node) { return std::holds_alternative<op::Quantize>(node.operation); });
}

// A long sum may err by more than one of its blocks is wrong. So each run of the longest rows gets a row to itself,
// as far as the budget goes, and the last one first.
void add_run_sweep(const Program& program, const std::vector<int>& varying, uint64_t seed, std::vector<Probe>& probes) {
  const Sizes sizes = largest_within(program, kLargestCase);
  int lead = -1;
  std::pair<int64_t, int64_t> runs_and_rows = {1, std::numeric_limits<int64_t>::max()};
  for (const int index : varying) {
    const Shape shape = shape_at(program.tensors[index].shape, sizes);
    if (shape.empty() || shape.back() % kRunLength != 0) continue;
    const std::pair own = {shape.back() / kRunLength, element_count(shape) / shape.back()};
    if (own > runs_and_rows) std::tie(lead, runs_and_rows) = std::pair(index, own);
  }
  if (lead < 0 || !is_affordable(program, sizes)) return;
  const auto [runs, rows] = runs_and_rows;
  const int64_t steps = steps_within(program, sizes, 0, 2);
  const auto affordable = static_cast<int64_t>(kWholeSweep / case_cost(program, sizes)) / steps;
  const int64_t count = std::clamp<int64_t>(affordable, 1, count_parts(runs, rows));
  const int64_t last = std::max<int64_t>(runs - rows, 0);
  for (int64_t turn = 0; turn < count; ++turn) {
    const int64_t first_run = last - last * turn / std::max<int64_t>(count - 1, 1);
    const auto one = [&program, lead, first_run, seed](int index, const Shape& shape, Range range, int64_t step) {
      const TensorDecl& tensor = program.tensors[index];
      const Random random(seed_at_step(seed, step), tensor.name, first_run);
      if (index != lead) return filled({Pattern::Moderate}, tensor, shape, range, random);
      return tensor.blocks ? fill_one_run_a_row(*tensor.blocks, shape, range, first_run, random)
                           : fill_one_run_a_row(tensor.type.type, shape, range, first_run, random);
    };
    probes.push_back(probe_of(program, sizes, steps, 0, "one block a row in " + program.tensors[lead].name, one));
  }
}

// Two tensors near opposite ends of their ranges make every product or difference extreme.
void add_corners(const Program& program, const std::vector<int>& varying, uint64_t seed, std::vector<Probe>& probes) {
  constexpr size_t kMostTensors = 5;
  Random random(seed, "corners");
  const size_t count = std::min(varying.size(), kMostTensors);
  for (size_t pair = 0; pair < count * count; ++pair) {
    Recipe recipe = {.sizes = draw_sizes(program, SizeClass::Small, 0, random), .seed = random.bits()};
    if (case_cost(program, recipe.sizes) > kShortRun) return;
    recipe.steps = steps_within(program, recipe.sizes, kShortRun, 1, kFewSteps);
    for (const int tensor : varying) recipe.fills[tensor] = {Pattern::Moderate};
    recipe.fills[varying[pair / count]] = {.pattern = Pattern::OneSign, .side = Fill::Side::Positive};
    recipe.fills[varying[pair % count]] = {.pattern = Pattern::OneSign, .side = Fill::Side::Negative};
    probes.push_back(probe_of(program, recipe));
  }
}

void add_drawn_cases(const Program& program, uint64_t seed, Draws draws, std::vector<Probe>& probes) {
  for (int number = 0; number < draws.count; ++number) {
    const Recipe recipe = draw_recipe(program, kDrawnCase, Random(seed, "drawn cases", number).bits());
    draws.work -= case_cost(program, recipe.sizes) * static_cast<double>(recipe.steps);
    if (draws.work < 0) break;
    probes.push_back(probe_of(program, recipe));
  }
}

// An element that a maximum skips at some size shows only if it is a spike, so a cheap size also gets those. A long sum
// or mean is judged sharply only if its terms are equal.
void add_size_sweep(const Program& program, const std::vector<int>& varying, uint64_t seed,
                    std::vector<Probe>& probes) {
  Random random(seed, "sweep");
  double spent = 0;
  for (const Sizes& sizes : size_sweep(program, random)) {
    const Timing timing = {steps_within(program, sizes, 0, 2)};
    const double cost = case_cost(program, sizes) * static_cast<double>(timing.steps);
    if ((spent += cost) > kWholeSweep) break;
    const auto add = [&](Pattern pattern) {
      const auto patterns = draw_patterns(varying, pattern, false, static_cast<int>(probes.size() / 2), random);
      probes.push_back(pattern_probe(program, sizes, patterns, timing, seed, probes.size()));
    };
    add(random.below(2) == 0 ? Pattern::Moderate : Pattern::SmallIntegers);
    if (cost <= kDrawnCase) add(Pattern::Spike);
    if (cost > kDrawnCase / 4 && spent <= kWholeSweep / 2) add(Pattern::Highest);
  }
}

// Lengths and positions pick paths as sizes do, so each small tensor of integers takes the values around their edges.
void add_integer_sweep(const Program& program, const std::vector<int>& varying, uint64_t seed,
                       std::vector<Probe>& probes) {
  constexpr int64_t kSmallTensor = 64;
  const Sizes sizes = largest_within(program, 2 * kShortRun);
  const int64_t steps = steps_within(program, sizes, 0, 2);
  double work = kWholeSweep / 2;
  for (const int swept : varying) {
    const TensorDecl& integers = program.tensors[swept];
    const Range values = value_range(integers, box_of(sizes));
    const bool is_count = integers.type.type == Scalar::I32 || integers.type.type == Scalar::I64;
    if (!is_count || !integers.range || element_count(shape_at(integers.shape, sizes)) > kSmallTensor) continue;
    for (const int64_t edge : edges_up_to(static_cast<int64_t>(std::min(values.hi, 0x1p31)))) {
      const auto value = static_cast<double>(edge);
      if (value < values.lo || value > values.hi) continue;
      if ((work -= case_cost(program, sizes) * static_cast<double>(steps)) < 0) return;
      const auto one = [&program, swept, value, seed](int index, const Shape& shape, Range range, int64_t step) {
        const TensorDecl& tensor = program.tensors[index];
        return filled({Pattern::Moderate}, tensor, shape, index == swept ? Range{value, value} : range,
                      Random(seed_at_step(seed, step), tensor.name));
      };
      probes.push_back(probe_of(program, sizes, steps, 0, "an edge in " + integers.name, one));
    }
  }
}

// Sets a part of row-major values.
void paint(std::span<double> values, std::span<const int64_t> shape, std::span<const Runs> part, double value) {
  if (shape.empty()) return void(values[0] = value);
  const int64_t stride = std::ssize(values) / shape[0];
  for (const auto& [first, last] : part[0]) {
    for (int64_t i = first; i <= last; ++i)
      paint(values.subspan(i * stride, stride), shape.subspan(1), part.subspan(1), value);
  }
}

}  // namespace

bool is_affordable(const Program& program, const Sizes& sizes) { return case_cost(program, sizes) <= kLargestCase; }

std::vector<Probe> generated_probes(const Program& program, uint64_t seed, bool is_for_user, bool at_any_cost) {
  std::vector<int> varying;
  for (int i = 0; i < std::ssize(program.tensors); ++i) {
    if (program.tensors[i].is_chosen()) varying.push_back(i);
  }
  struct Round {
    SizeClass scale;
    int cases;
    bool mixed;
  };
  constexpr std::array<Round, 7> kRounds = {{{SizeClass::Small, kPatterns, false},
                                             {SizeClass::Smallest, 3, true},
                                             {SizeClass::Ragged, kPatterns, false},
                                             {SizeClass::Ragged, kPatterns, true},
                                             {SizeClass::Long, kPatterns, false},
                                             {SizeClass::Long, 7, true},
                                             {SizeClass::Largest, 6, false}}};
  // Each round may spend its share of the budget, and what earlier ones left.
  Random random(seed, "probes");
  std::vector<Probe> probes;
  const double budget = program.steps ? kAllCases / 3 : kAllCases;
  double spent = 0;
  for (int round = 0; round < std::ssize(kRounds); ++round) {
    for (int turn = 0; turn < kRounds[round].cases; ++turn) {
      const Sizes sizes = draw_sizes(program, kRounds[round].scale, turn, random);
      const Timing timing = {steps_within(program, sizes, kShortRun, 2, kFewSteps * (1 + round)),
                             round % 3 == 2 ? Course::Steady : Course::Fresh};
      const double cost = case_cost(program, sizes) * static_cast<double>(timing.steps);
      const bool affordable = cost <= kLargestCase;
      const bool is_new =
          std::none_of(probes.begin(), probes.end(), [&](const Probe& probe) { return probe.sizes == sizes; });
      const bool is_essential = round == 0 ? turn < (affordable ? 8 : 2) : turn < 2 && is_new;
      const bool fits = spent + cost <= budget * (round + 3) / (std::ssize(kRounds) + 2);
      if (!fits && !(is_essential && (affordable || at_any_cost))) continue;
      spent += cost;
      const auto patterns = draw_patterns(varying, static_cast<Pattern>(turn), kRounds[round].mixed, round, random);
      probes.push_back(pattern_probe(program, sizes, patterns, timing, seed, probes.size()));
    }
  }
  for (size_t turn = 0; turn < kLongRuns.size() && program.steps; ++turn) {
    const Sizes sizes = draw_sizes(program, SizeClass::Small, 0, random);
    const Timing timing = {long_steps(program, sizes), kLongRuns[turn].second};
    const auto patterns = draw_patterns(varying, kLongRuns[turn].first, false, 0, random);
    if (timing.steps > std::min(kFewSteps, program.steps->integer(sizes)))
      probes.push_back(pattern_probe(program, sizes, patterns, timing, seed, probes.size()));
  }
  add_drawn_cases(program, seed, is_for_user ? kDrawsForUsers : kDrawsForBuiltIn, probes);
  // The built-in kernels have their own tests of sizes.
  if (!is_for_user) return probes;
  if (has_blocks(program)) add_run_sweep(program, varying, seed, probes);
  add_corners(program, varying, seed, probes);
  add_size_sweep(program, varying, seed, probes);
  add_integer_sweep(program, varying, seed, probes);
  return probes;
}

Probe data_probe(const Program& program, uint64_t seed, bool at_largest_sizes) {
  const Sizes sizes = largest_within(program, at_largest_sizes ? kInfinity : kLargestCase);
  return {sizes, steps_within(program, sizes, at_largest_sizes ? kInfinity : kDataRun, 1),
          [&program, sizes, seed] { return data_case(program, sizes, seed); }};
}

Probe constant_probe(const Program& program, const Sizes& sizes, const Filling& filling, uint64_t choice_seed) {
  const auto one = [&program, filling](int index, const Shape& shape, Range range, int64_t step) {
    const TensorDecl& tensor = program.tensors[index];
    if (tensor.blocks) return filled({Pattern::Highest}, tensor, shape, range, Random(0));
    // Adding zero turns -0, which a range from 0 is not meant to hold, into 0.
    const auto in_range = [&](double value) { return std::clamp(value, range.lo, range.hi) + 0.0; };
    const auto given = filling.values.find(index);
    std::vector<double> values(
        element_count(shape),
        in_range(given != filling.values.end() ? given->second : format_of(tensor.type.type).highest));
    for (const Patch& patch : filling.patches) {
      if (patch.tensor == index && patch.step == step) paint(values, shape, patch.part, in_range(patch.value));
    }
    return Tensor::rounded(tensor.type.type, shape, values);
  };
  const int64_t steps = filling.steps > 0 ? filling.steps : steps_within(program, sizes, kShortRun, 2);
  return probe_of(program, sizes, steps, choice_seed,
                  filling.patches.empty() ? "the prover's worst input" : "Z3's model", one);
}

}  // namespace tpcheck
