#include "checkers/witness/probes.h"

#include <fmt/format.h>

#include <algorithm>

#include "checkers/witness/cost.h"
#include "checkers/witness/patterns.h"
#include "checkers/witness/sizes.h"

namespace tpcheck {
namespace {

// In the units of case_cost.
constexpr double kAllCases = 3e7;
constexpr double kWholeSweep = 1e7;

constexpr auto kPatterns = static_cast<int>(kPatternNames.size());

template <class Fill>
Case filled(const Program& program, const Sizes& sizes, uint64_t choice_seed, const std::string& origin,
            const Fill& fill_tensor) {
  Case input = constant_part(program, sizes);
  input.choice_seed = choice_seed;
  input.origin = origin;
  for (int i = 0; i < std::ssize(program.tensors); ++i) {
    const TensorDecl& tensor = program.tensors[i];
    if (tensor.varies())
      input.values[i] = fill_tensor(i, tensor, shape_at(tensor.shape, sizes), value_range(tensor, box_of(sizes)));
  }
  return input;
}

Probe pattern_probe(const Program& program, const Sizes& sizes, const std::map<int, Pattern>& patterns, uint64_t seed,
                    uint64_t number) {
  std::vector<std::string> parts;
  parts.reserve(patterns.size());
  for (const auto& [tensor, pattern] : patterns) {
    parts.push_back(fmt::format("{} in {}", kPatternNames[static_cast<size_t>(pattern)], program.tensors[tensor].name));
  }
  const std::string origin = fmt::format("{}", fmt::join(parts, ", "));
  const auto one = [=](int index, const TensorDecl& tensor, const Shape& shape, Range range) {
    return fill(patterns.at(index), tensor.type.type, shape, range, Random(seed, tensor.name, number));
  };
  // Every other case takes the choices that hardware most likely makes.
  const uint64_t choice_seed = number % 2 == 0 ? 0 : Random(seed, "choices", number).bits() >> 32;
  return {sizes,
          [&program, sizes, choice_seed, origin, one] { return filled(program, sizes, choice_seed, origin, one); }};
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

}  // namespace

bool is_affordable(const Program& program, const Sizes& sizes) { return case_cost(program, sizes) <= kLargestCase; }

std::vector<Probe> generated_probes(const Program& program, uint64_t seed, bool at_any_cost) {
  std::vector<int> varying;
  for (int i = 0; i < std::ssize(program.tensors); ++i) {
    if (program.tensors[i].varies()) varying.push_back(i);
  }
  struct Round {
    Scale scale;
    int cases;
    bool mixed;
  };
  constexpr std::array<Round, 7> kRounds = {{{Scale::Small, kPatterns, false},
                                             {Scale::Smallest, 3, true},
                                             {Scale::Ragged, kPatterns, false},
                                             {Scale::Ragged, kPatterns, true},
                                             {Scale::Long, kPatterns, false},
                                             {Scale::Long, 7, true},
                                             {Scale::Largest, 6, false}}};
  // Each round may spend its share of the budget, and what earlier ones left.
  Random random(seed, "probes");
  std::vector<Probe> probes;
  double spent = 0;
  for (int round = 0; round < std::ssize(kRounds); ++round) {
    for (int turn = 0; turn < kRounds[round].cases; ++turn) {
      const Sizes sizes = draw_sizes(program, kRounds[round].scale, turn, random);
      const double cost = case_cost(program, sizes);
      const bool affordable = cost <= kLargestCase;
      const bool is_new =
          std::none_of(probes.begin(), probes.end(), [&](const Probe& probe) { return probe.sizes == sizes; });
      const bool is_essential = round == 0 ? turn < (affordable ? 8 : 2) : turn < 2 && is_new;
      const bool fits = spent + cost <= kAllCases * (round + 3) / (std::ssize(kRounds) + 2);
      if (!fits && !(is_essential && (affordable || at_any_cost))) continue;
      spent += cost;
      const auto patterns = draw_patterns(varying, static_cast<Pattern>(turn), kRounds[round].mixed, round, random);
      probes.push_back(pattern_probe(program, sizes, patterns, seed, probes.size()));
    }
  }
  // The built-in kernels have their own tests of sizes.
  if (program.launches.empty()) return probes;
  spent = 0;
  for (const Sizes& sizes : size_sweep(program, random)) {
    spent += case_cost(program, sizes);
    if (spent > kWholeSweep) break;
    const Pattern pattern = random.below(2) == 0 ? Pattern::Moderate : Pattern::SmallIntegers;
    probes.push_back(
        pattern_probe(program, sizes, draw_patterns(varying, pattern, false, 0, random), seed, probes.size()));
  }
  return probes;
}

Probe data_probe(const Program& program, uint64_t seed, bool at_largest_sizes) {
  const Sizes sizes = largest_within(program, at_largest_sizes ? kInfinity : kLargestCase);
  return {sizes, [&program, sizes, seed] { return data_case(program, sizes, seed); }};
}

Probe constant_probe(const Program& program, const Sizes& sizes, const std::map<int, double>& values,
                     uint64_t choice_seed) {
  const auto one = [values](int index, const TensorDecl& tensor, const Shape& shape, Range range) {
    const auto given = values.find(index);
    const double value =
        std::clamp(given != values.end() ? given->second : format_of(tensor.type.type).highest, range.lo, range.hi);
    // Adding zero turns -0, which a range from 0 is not meant to hold, into 0.
    return Tensor::rounded(tensor.type.type, shape, std::vector<double>(element_count(shape), value + 0.0));
  };
  return {sizes, [&program, sizes, choice_seed, one] {
            return filled(program, sizes, choice_seed, "the prover's worst input", one);
          }};
}

}  // namespace tpcheck
