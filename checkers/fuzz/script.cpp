#include "checkers/fuzz/script.h"

#include <algorithm>

#include "data/rearranged.h"
#include "program/block_values.h"
#include "program/size_space.h"
#include "program/values.h"

namespace tpcheck {

Script::Script(const Program& program, const Case& input, int64_t most_steps)
    : sizes(input.sizes),
      far_sizes(input.far_sizes),
      values(1 + std::min(input.steps, most_steps)),
      steps(input.steps),
      choice_seed(input.choice_seed),
      origin(input.origin) {
  for (int64_t step = 0; step + 1 < std::ssize(values); ++step) {
    for (const auto& [index, tensor] : step == 0 ? input.values : input.inputs_at(step)) {
      const TensorDecl& declared = program.tensors[index];
      if (declared.is_chosen()) values[declared.role == Role::Input ? 1 + step : 0][index] = tensor;
    }
  }
}

Case Script::to_case(const Program& program) const {
  Case input = constant_part(program, sizes);
  std::tie(input.far_sizes, input.steps, input.choice_seed, input.origin) =
      std::tie(far_sizes, steps, choice_seed, origin);
  // Other sizes may declare fewer steps.
  if (program.steps && !dims_in({*program.steps}).empty()) input.steps = std::min(steps, program.steps->integer(sizes));
  take_inputs(input, values[0]);
  take_inputs(input, values[1]);
  input.inputs_at = [all = std::make_shared<const decltype(values)>(values)](int64_t step) {
    return (*all)[1 + step % (all->size() - 1)];
  };
  return input;
}

int64_t Script::bytes() const {
  int64_t total = 0;
  for (const auto& tensors : values) {
    for (const auto& entry : tensors) total += std::ssize(entry.second.bytes());
  }
  return total;
}

std::optional<Script> Script::resized(const Program& program, const Sizes& wanted, const Start& first) const {
  Script result = *this;
  result.sizes = wanted;
  for (auto& tensors : result.values) {
    for (auto& [index, tensor] : tensors) {
      const TensorDecl& declared = program.tensors[index];
      const Shape shape = shape_at(declared.shape, wanted);
      Shape starts(shape.size());
      for (int axis = 0; axis < std::ssize(shape); ++axis) {
        if (shape[axis] != tensor.shape()[axis]) starts[axis] = first(index, axis, tensor.shape()[axis], shape[axis]);
      }
      if (shape != tensor.shape()) tensor = window(tensor, shape, starts);
      const Range before = value_range(declared, box_of(sizes));
      const Range range = value_range(declared, box_of(wanted));
      if (range.lo <= before.lo && range.hi >= before.hi) continue;
      if (declared.blocks && first_invalid_block(tensor, range)) return std::nullopt;
      if (!declared.blocks) tensor = mapped(tensor, [&](double x) { return std::clamp(x, range.lo, range.hi) + 0.0; });
    }
  }
  return result;
}

}  // namespace tpcheck
