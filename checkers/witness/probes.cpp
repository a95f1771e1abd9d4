#include "checkers/witness/probes.h"

#include <fmt/format.h>

#include <algorithm>

#include "checkers/witness/cost.h"
#include "checkers/witness/patterns.h"

namespace tpcheck {
namespace {

// In the units of case_cost.
constexpr double kOrdinaryCase = 1e5;
constexpr double kLongCase = 1e6;
constexpr double kLargestCase = 3e7;
constexpr double kAllCases = 3e7;

constexpr auto kPatterns = static_cast<int>(kPatternNames.size());

// On both sides of the sizes of vectors, warps and tiles.
constexpr std::array<int64_t, 6> kSmallSizes = {2, 3, 4, 5, 7, 8};
constexpr std::array<int64_t, 16> kRaggedSizes = {15, 17, 31, 32, 33, 47, 63, 64, 65, 96, 127, 128, 129, 200, 255, 257};

// One index into each dim's sizes.
using Choice = std::vector<int64_t>;

// The index of the first size that is at least `wanted`, or of the last.
int64_t index_near(const Dim& dim, int64_t wanted) {
  const int64_t index = dim.listed.empty()
                            ? (wanted - dim.first + dim.step - 1) / dim.step
                            : std::lower_bound(dim.listed.begin(), dim.listed.end(), wanted) - dim.listed.begin();
  return std::clamp<int64_t>(index, 0, dim.count() - 1);
}

Sizes sizes_of(const Program& program, const Choice& choice) {
  Sizes sizes;
  for (size_t i = 0; i < choice.size(); ++i) sizes.push_back(program.dims[i].size(choice[i]));
  return sizes;
}

// Halves the largest dim, and `spared` last, until the case costs at most `limit` or nothing can shrink.
Sizes within_cost(const Program& program, Choice choice, double limit, int spared = -1) {
  Sizes sizes = sizes_of(program, choice);
  for (; case_cost(program, sizes) > limit; sizes = sizes_of(program, choice)) {
    const auto weight = [&](int dim) { return choice[dim] == 0 ? 0 : dim == spared ? 1 : 1 + sizes[dim]; };
    int largest = -1;
    for (int dim = 0; dim < std::ssize(choice); ++dim)
      largest = weight(dim) > (largest < 0 ? 0 : weight(largest)) ? dim : largest;
    if (largest < 0) break;
    choice[largest] /= 2;
  }
  return sizes;
}

Choice last_choice(const Program& program) {
  Choice choice;
  for (const Dim& dim : program.dims) choice.push_back(dim.count() - 1);
  return choice;
}

enum class Scale { Smallest, Small, Ragged, Long, Largest };

// A long case has one dim at or near its end, taking the ranged dims in turn, and the others small.
Sizes draw_sizes(const Program& program, Scale scale, int turn, Random& random) {
  if (scale == Scale::Smallest) return sizes_of(program, Choice(program.dims.size()));
  if (scale == Scale::Largest) return within_cost(program, last_choice(program), kLargestCase / 4);
  Choice choice;
  std::vector<int> ranged;
  for (const Dim& dim : program.dims) {
    if (dim.count() > 1) ranged.push_back(static_cast<int>(choice.size()));
    const int64_t wanted = scale == Scale::Ragged ? kRaggedSizes[random.below(kRaggedSizes.size())]
                                                  : kSmallSizes[random.below(kSmallSizes.size())];
    // Where the wanted size is out of a dim's range, any size near that end will do.
    const int64_t stray = wanted < dim.size(0)                 ? random.below(4)
                          : wanted > dim.size(dim.count() - 1) ? -random.below(4)
                                                               : 0;
    choice.push_back(std::clamp<int64_t>(index_near(dim, wanted) + stray, 0, dim.count() - 1));
  }
  if (scale != Scale::Long || ranged.empty()) return within_cost(program, choice, kOrdinaryCase);
  const int focus = ranged[turn % ranged.size()];
  const int64_t last = program.dims[focus].count() - 1;
  const int64_t lap = turn / std::ssize(ranged) % 3;
  choice[focus] = lap == 0 ? last : lap == 1 ? last - 1 : last - random.below(last / 2 + 1);
  return within_cost(program, choice, kLongCase, focus);
}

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
  return probes;
}

Probe data_probe(const Program& program, uint64_t seed, bool at_largest_sizes) {
  const Sizes sizes = within_cost(program, last_choice(program), at_largest_sizes ? kInfinity : kLargestCase);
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
