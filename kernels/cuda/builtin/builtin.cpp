#include "kernels/cuda/builtin/builtin.h"

#include <fmt/core.h>

#include "core/overloaded.h"
#include "kernels/cuda/builtin/convert.h"
#include "kernels/cuda/builtin/families.h"
#include "numeric/random.h"

namespace tpcheck::cuda {
namespace {

Tensor scalar(Scalar type, uint64_t bits) {
  std::vector<std::byte> bytes = bytes_of(bits);
  bytes.resize(format_of(type).bytes);
  return {type, {}, std::move(bytes)};
}

Tensor literal(const Number& number, Scalar type) {
  if (is_float(type)) return scalar(type, encode(round_to(number, type), type));
  return scalar(type, std::stoll(number.ratio));
}

std::string buffer_name(const Program& program, const Node& node) {
  if (const auto* leaf = std::get_if<op::Leaf>(&node.operation)) return program.tensors[leaf->tensor].name;
  return fmt::format("the result of `{}`", name_of(node.operation));
}

Value compute(Step& step, const Operation& operation, const Case& input) {
  return std::visit(Overloaded{
                        [&](const op::Leaf& leaf) { return step.constant(input.values.at(leaf.tensor)); },
                        [&](const op::Literal& number) { return step.constant(literal(number.value, step.type)); },
                        [&](const op::DimValue& dim) { return step.constant(scalar(step.type, input.sizes[dim.dim])); },
                        [&](const op::Slice& slice) { return schedule(step, slice, slice.start.integer(input.sizes)); },
                        [&](const auto& other) { return schedule(step, other); },
                    },
                    operation);
}

}  // namespace

Schedule schedule_builtin(const Program& program, const Case& input) {
  Schedule schedule = {.job = {.choice_seed = input.choice_seed}};
  Random seeds(input.choice_seed, "stochastic rounding");
  std::vector<Value> values;
  for (const Node& node : program.nodes) {
    Step step = {.job = schedule.job,
                 .name = buffer_name(program, node),
                 .location = node.location,
                 .type = node.type,
                 .shape = shape_at(node.shape, input.sizes),
                 .seed = seeds.bits()};
    for (const NodeId operand : node.operands) step.operands.push_back(values[operand]);

    // A kernel may leave its result in a wider type, which holds the same values.
    const Value value = cast(step, compute(step, node.operation, input), node.type);
    TPCHECK_ASSERT(value.shape == step.shape);
    if (!std::holds_alternative<op::Leaf>(node.operation)) {
      Buffer& buffer = schedule.job.buffers[value.buffer];
      buffer.result = !buffer.read_only;
      schedule.nodes[static_cast<NodeId>(values.size())] = {value.buffer, value.shape};
    }
    values.push_back(value);
  }
  return schedule;
}

}  // namespace tpcheck::cuda
