#include "program/case.h"

#include <algorithm>

#include "numeric/random.h"
#include "program/values.h"

namespace tpcheck {
namespace {

void fill(Case& result, const Program& program, int index, uint64_t seed) {
  const TensorDecl& tensor = program.tensors[index];
  result.values[index] = data_values(tensor, result.sizes, seed);
  const data::Load* load = tensor.loaded();
  if (load != nullptr && load->original.bytes().data() != load->stored.bytes().data())
    result.ideals[index] = load->original;
}

}  // namespace

void take_inputs(Case& input, const std::map<int, Tensor>& inputs) {
  for (const auto& [tensor, values] : inputs) input.values[tensor] = values;
}

uint64_t seed_at_step(uint64_t seed, int64_t step) { return step == 0 ? seed : Random(seed, "step", step).bits(); }

Range value_range(const TensorDecl& tensor, const SizeBox& box) {
  const Format& format = format_of(tensor.type.type);
  if (!tensor.range) return {format.lowest, format.highest};
  Range range = {tensor.range->lo.inner_range(box).lo, tensor.range->hi.inner_range(box).hi};
  // A formula's range is unbounded where nothing is known of it, though each of its values is finite.
  if (tensor.range->lo.text() != "-inf") range.lo = std::max(range.lo, format.lowest);
  if (tensor.range->hi.text() != "inf") range.hi = std::min(range.hi, format.highest);
  return values_within(range, tensor.type.type);
}

SizeBox box_of(const Sizes& sizes) {
  SizeBox box(sizes.size());
  std::transform(sizes.begin(), sizes.end(), box.begin(), [](int64_t size) { return Extent{size, size}; });
  return box;
}

SizeBox whole_box(const Program& program) {
  SizeBox box;
  for (const Dim& dim : program.dims) box.push_back({dim.size(0), dim.largest()});
  return box;
}

Case constant_part(const Program& program, const Sizes& sizes) {
  Case result{.sizes = sizes, .steps = program.steps ? program.steps->integer(sizes) : 1};
  for (int index = 0; index < std::ssize(program.tensors); ++index) {
    if (program.tensors[index].data && !program.tensors[index].varies()) fill(result, program, index, 0);
  }
  return result;
}

Case data_case(const Program& program, const Sizes& sizes, uint64_t seed) {
  Case result = constant_part(program, sizes);
  result.choice_seed = seed;
  result.origin = kDataOrigin;
  for (int index = 0; index < std::ssize(program.tensors); ++index) {
    if (program.tensors[index].is_chosen()) fill(result, program, index, seed);
  }
  result.inputs_at = [&program, sizes, seed](int64_t step) {
    std::map<int, Tensor> inputs;
    for (int index = 0; index < std::ssize(program.tensors); ++index) {
      if (program.tensors[index].role == Role::Input && program.tensors[index].is_chosen())
        inputs[index] = data_values(program.tensors[index], sizes, seed_at_step(seed, step));
    }
    return inputs;
  };
  return result;
}

}  // namespace tpcheck
