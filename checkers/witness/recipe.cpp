#include "checkers/witness/recipe.h"

#include <fmt/format.h>

#include <algorithm>

#include "checkers/witness/block_patterns.h"
#include "checkers/witness/cost.h"
#include "data/rearranged.h"
#include "program/launch.h"
#include "program/values.h"

namespace tpcheck {
namespace {

constexpr std::array<std::string_view, 3> kCourseNames = {"new at each step", "the same at each step",
                                                          "and zeros in the last three quarters of the steps"};

std::string_view name_of(Pattern pattern) { return kPatternNames[static_cast<size_t>(pattern)]; }

std::string describe(const Program& program, int tensor, const Fill& fill) {
  const std::string& name = program.tensors[tensor].name;
  if (fill.echo)
    return fmt::format("{} {} {}", name, fill.is_negated ? "opposite to" : "like", program.tensors[*fill.echo].name);
  std::vector<std::string> remarks;
  if (fill.side != Fill::Side::Both) remarks.emplace_back(fill.side == Fill::Side::Positive ? "positive" : "negative");
  if (fill.scale != 1) remarks.push_back(fmt::format("within {:.2g} of the range", fill.scale));
  if (fill.layout != Fill::Layout::Rows)
    remarks.emplace_back(fill.layout == Fill::Layout::Columns ? "by columns" : "in equal rows");
  if (fill.other_rows) remarks.push_back(fmt::format("some rows with {}", name_of(*fill.other_rows)));
  const std::string text = fmt::format("{} in {}", name_of(fill.pattern), name);
  return remarks.empty() ? text : fmt::format("{} ({})", text, fmt::join(remarks, "; "));
}

// An infinite end stays, as a mask's does.
Range part_of(Range range, const Fill& fill, const TensorDecl& tensor) {
  if (fill.scale == 1 && fill.side == Fill::Side::Both) return range;
  const Format& format = format_of(tensor.type.type);
  const double cap = std::min(std::max(-range.lo, range.hi), format.highest) * fill.scale;
  const Range wanted = {fill.side == Fill::Side::Positive ? 0 : -cap, fill.side == Fill::Side::Negative ? 0 : cap};
  const Range part = values_within({std::max(range.lo, wanted.lo), std::min(range.hi, wanted.hi)}, tensor.type.type);
  const bool has_values = part.lo < part.hi && (!tensor.blocks || ValidBlocks(*tensor.blocks, part).exist());
  return has_values ? Range{part.lo + 0.0, part.hi + 0.0} : range;
}

}  // namespace

Tensor filled(const Fill& how, const TensorDecl& tensor, const Shape& shape, Range range, const Random& random) {
  const auto with = [&](Pattern pattern, const Shape& lengths, Range part) {
    return tensor.blocks ? fill_blocks(pattern, *tensor.blocks, lengths, part, random)
                         : fill(pattern, tensor.type.type, lengths, part, random);
  };
  const bool has_rows = shape.size() > 1;
  Shape lengths = shape;
  const bool by_columns = has_rows && how.layout == Fill::Layout::Columns && !tensor.blocks;
  if (by_columns) std::swap(lengths.rbegin()[0], lengths.rbegin()[1]);
  Tensor values = with(how.pattern, lengths, part_of(range, how, tensor));
  if (has_rows && (how.other_rows || how.layout == Fill::Layout::EqualRows)) {
    const Tensor others = how.other_rows ? with(*how.other_rows, lengths, range) : values;
    Random coins(Random(random).bits(), "rows");
    values = assembled(values, lengths.back(), [&](int64_t row) {
      if (how.other_rows && coins.below(3) == 0) return RunSource(&others, row);
      return RunSource(&values, how.layout == Fill::Layout::EqualRows ? 0 : row);
    });
  }
  if (by_columns) values = transposed(values);
  if (!how.is_negated || tensor.blocks) return values;
  return mapped(values, [&](double x) { return std::clamp(0 - x, range.lo, range.hi); });
}

Probe probe_of(const Program& program, const Sizes& sizes, int64_t steps, uint64_t choice_seed,
               const std::string& origin, const TensorFiller& fill_tensor) {
  const auto values_at = [&program, sizes, fill_tensor](int64_t step, bool only_inputs) {
    std::map<int, Tensor> values;
    for (int i = 0; i < std::ssize(program.tensors); ++i) {
      const TensorDecl& tensor = program.tensors[i];
      if (only_inputs ? tensor.role == Role::Input : tensor.varies())
        values[i] = fill_tensor(i, shape_at(tensor.shape, sizes), value_range(tensor, box_of(sizes)), step);
    }
    return values;
  };
  return {sizes, steps, [&program, sizes, choice_seed, origin, values_at] {
            Case input = constant_part(program, sizes);
            input.choice_seed = choice_seed;
            input.origin = origin;
            take_inputs(input, values_at(0, false));
            input.inputs_at = [values_at](int64_t step) { return values_at(step, true); };
            return input;
          }};
}

Probe probe_of(const Program& program, const Recipe& recipe) {
  std::vector<std::string> parts;
  parts.reserve(recipe.fills.size() + 1);
  for (const auto& [tensor, fill] : recipe.fills) parts.push_back(describe(program, tensor, fill));
  if (recipe.steps > 1 && !parts.empty()) parts.emplace_back(kCourseNames[static_cast<size_t>(recipe.course)]);
  const auto one = [&program, recipe](int index, const Shape& shape, Range range, int64_t step) {
    const TensorDecl& tensor = program.tensors[index];
    const bool is_silent = tensor.is_structured() || (recipe.course == Course::Silent && step > recipe.steps / 4);
    const Fill fill = is_silent ? Fill{Pattern::Zeros} : recipe.fills.at(index);
    const Random random(seed_at_step(recipe.seed, recipe.course == Course::Steady ? 0 : step),
                        program.tensors[fill.echo.value_or(index)].name);
    return filled(fill, tensor, shape, range, random);
  };
  return probe_of(program, recipe.sizes, recipe.steps, recipe.choice_seed, fmt::format("{}", fmt::join(parts, ", ")),
                  one);
}

Case case_of(const Probe& probe) {
  Case input = probe.make();
  input.steps = probe.steps;
  return input;
}

int64_t steps_within(const Program& program, const Sizes& sizes, double work, int64_t fewest, int64_t most) {
  if (!program.steps) return 1;
  if (runs_steps_at_once(program, sizes)) return program.steps->integer(sizes);
  const int64_t declared = std::min(program.steps->integer(sizes), most);
  const double affordable = std::min(work / case_cost(program, sizes), static_cast<double>(declared));
  return std::min(std::max(static_cast<int64_t>(affordable), fewest), declared);
}

}  // namespace tpcheck
