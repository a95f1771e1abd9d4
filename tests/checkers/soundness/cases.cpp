#include "tests/checkers/soundness/cases.h"

#include <fmt/core.h>

#include "checkers/commands/invocation.h"
#include "checkers/witness/block_patterns.h"
#include "checkers/witness/cost.h"
#include "checkers/witness/sizes.h"

namespace tpcheck::test {
namespace {

constexpr double kDearestSizes = 3e4;
constexpr int64_t kShownValues = 8;

// Terms that all err one way need equal or nearly equal values, so those patterns come up more often.
Pattern drawn_pattern(Random& random) {
  constexpr std::array kFavoured = {Pattern::Uniform, Pattern::ConstantRows, Pattern::Offset, Pattern::OneSign};
  if (random.below(2) == 0) return kFavoured[random.below(kFavoured.size())];
  return static_cast<Pattern>(random.below(kPatternNames.size()));
}

}  // namespace

Sizes drawn_sizes(const Program& program, Random& random) {
  Sizes sizes;
  for (const Dim& dim : program.dims)
    sizes.push_back(random.below(3) > 0 ? dim.largest() : dim.size(random.below(dim.count())));
  return case_cost(program, sizes) <= kDearestSizes ? sizes : largest_within(program, kDearestSizes);
}

int64_t affordable_steps(const Program& program, const Sizes& sizes, double work) {
  return program.steps ? std::max<int64_t>(static_cast<int64_t>(work / case_cost(program, sizes)), 2) : 1;
}

Probe patterned_probe(const Program& program, const Sizes& sizes, int64_t steps, uint64_t seed) {
  Random random(seed, "patterns");
  const bool is_steady = random.below(2) == 0;
  const bool is_mixed = random.below(2) == 0;
  const Pattern common = drawn_pattern(random);
  std::map<int, Pattern> patterns;
  std::string origin = steps == 1 ? "patterns" : is_steady ? "steady patterns" : "changing patterns";
  for (int i = 0; i < std::ssize(program.tensors); ++i) {
    if (!program.tensors[i].varies()) continue;
    patterns[i] = is_mixed ? drawn_pattern(random) : common;
    origin += fmt::format(", {} in {}", kPatternNames[static_cast<size_t>(patterns[i])], program.tensors[i].name);
  }
  const auto values_at = [&program, sizes, patterns, is_steady, seed](int64_t step, bool only_inputs) {
    std::map<int, Tensor> values;
    for (const auto& [index, pattern] : patterns) {
      const TensorDecl& tensor = program.tensors[index];
      if (only_inputs && tensor.role != Role::Input) continue;
      const Shape shape = shape_at(tensor.shape, sizes);
      const Range range = value_range(tensor, box_of(sizes));
      const Random own(seed, tensor.name, is_steady ? 0 : step);
      values[index] = tensor.blocks ? fill_blocks(pattern, *tensor.blocks, shape, range, own)
                                    : fill(pattern, tensor.type.type, shape, range, own);
    }
    return values;
  };
  return {sizes, steps, [&program, sizes, origin, values_at] {
            Case input = constant_part(program, sizes);
            input.origin = origin;
            take_inputs(input, values_at(0, false));
            input.inputs_at = [values_at](int64_t step) { return values_at(step, true); };
            return input;
          }};
}

std::string misfit(const Program& program, const Case& input) {
  for (int index = 0; index < std::ssize(program.tensors); ++index) {
    const TensorDecl& tensor = program.tensors[index];
    if (!tensor.varies()) continue;
    const Tensor& values = input.values.at(index);
    if (values.shape() != shape_at(tensor.shape, input.sizes) || values.type() != tensor.type.type)
      return tensor.name + " has the wrong shape or type";
    const Range range = value_range(tensor, box_of(input.sizes));
    for (int64_t i = 0; i < values.size(); ++i) {
      if (!(values.value(i) >= range.lo && values.value(i) <= range.hi))
        return fmt::format("{} holds {}, outside its range", tensor.name, values.value(i));
    }
  }
  return "";
}

std::string describe(const Program& program, const Case& input) {
  std::string text = fmt::format("{}; sizes [{}]; choice seed {}", input.origin, describe_sizes(program, input.sizes),
                                 input.choice_seed);
  for (const auto& [index, values] : input.values) {
    text += fmt::format("\n  {} =", program.tensors[index].name);
    for (int64_t i = 0; i < std::min(values.size(), kShownValues); ++i) text += fmt::format(" {}", values.value(i));
    if (values.size() > kShownValues) text += " ...";
  }
  return text;
}

}  // namespace tpcheck::test
