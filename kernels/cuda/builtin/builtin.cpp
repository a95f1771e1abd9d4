#include "kernels/cuda/builtin/builtin.h"

#include <algorithm>
#include <set>

#include "core/overloaded.h"
#include "kernels/cuda/builtin/convert.h"
#include "kernels/cuda/builtin/families.h"
#include "kernels/cuda/builtin/names.h"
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

bool is_stochastic(const Rounding& rounding) { return rounding.mode == Rounding::Mode::Stochastic; }

// Whether the operation may give another result for the same operands.
bool draws(const Operation& operation) {
  return std::visit(Overloaded{
                        [](const op::Convert& convert) { return is_stochastic(convert.rounding); },
                        [](const op::Attention& attention) {
                          return is_stochastic(attention.probabilities) || is_stochastic(attention.accumulation.acc);
                        },
                        [](const auto& other) {
                          if constexpr (requires { other.accumulation; }) return is_stochastic(other.accumulation.acc);
                          return false;
                        },
                    },
                    operation);
}

class Scheduler {
 public:
  Scheduler(const Program& program, const Case& input)
      : program_(program),
        input_(input),
        seeds_(input.choice_seed, "stochastic rounding"),
        values_(program.nodes.size()),
        changes_(program.nodes.size()),
        names_(buffer_names(program)) {
    job().choice_seed = input.choice_seed;
  }

  Schedule run() && {
    for (NodeId node = 0; node < std::ssize(program_.nodes); ++node) add(node);
    std::set<BufferId> carried;
    for (const TensorDecl& tensor : program_.tensors) {
      if (tensor.role == Role::State) carry(tensor, carried);
    }
    return std::move(schedule_);
  }

 private:
  Job& job() { return schedule_.job; }

  Step step_for(NodeId id) {
    const Node& node = program_.nodes[id];
    return {.job = job(),
            .name = names_[id],
            .location = node.location,
            .type = node.type,
            .shape = shape_at(node.shape, input_.sizes),
            .seed = seeds_.bits()};
  }

  Value leaf(const Step& step, int index) {
    const Tensor& tensor = input_.values.at(index);
    const Role role = program_.tensors[index].role;
    Buffer buffer = holding(step.name, step.location, tensor);
    buffer.read_only = role != Role::State;
    const BufferId id = job().add(std::move(buffer));
    if (role == Role::Input) schedule_.upload_each_step(index, id);
    return {id, tensor.type(), tensor.shape(), encoding_of(tensor)};
  }

  Value compute(Step& step, const Operation& operation) {
    const Sizes& sizes = input_.sizes;
    return std::visit(Overloaded{
                          [&](const op::Leaf& named) { return leaf(step, named.tensor); },
                          [&](const op::Literal& number) { return step.constant(literal(number.value, step.type)); },
                          [&](const op::DimValue& dim) { return step.constant(scalar(step.type, sizes[dim.dim])); },
                          [&](const op::Slice& slice) { return schedule(step, slice, slice.start.integer(sizes)); },
                          [&](const auto& other) { return schedule(step, other); },
                      },
                      operation);
  }

  bool changes_each_step(const Node& node) const {
    if (const auto* named = std::get_if<op::Leaf>(&node.operation)) {
      return program_.tensors[named->tensor].role != Role::Param;
    }
    return draws(node.operation) ||
           std::ranges::any_of(node.operands, [&](NodeId operand) { return changes_[operand]; });
  }

  void add(NodeId id) {
    const Node& node = program_.nodes[id];
    const size_t first_buffer = job().buffers.size();
    const size_t first_call = job().calls.size();
    Step step = step_for(id);
    for (const NodeId operand : node.operands) step.operands.push_back(values_[operand]);

    // A kernel may leave its result in a wider type, which holds the same values.
    values_[id] = cast(step, compute(step, node.operation), node.type);
    TPCHECK_ASSERT(values_[id].shape == step.shape);
    if (!std::holds_alternative<op::Leaf>(node.operation)) place(id);

    changes_[id] = changes_each_step(node);
    if (changes_[id]) return;
    for (Buffer& buffer : std::span(job().buffers).subspan(first_buffer)) buffer.lasting = true;
    for (KernelCall& call : std::span(job().calls).subspan(first_call)) call.first_step_only = true;
  }

  void place(NodeId id) {
    const Value& value = values_[id];
    Buffer& buffer = job().buffers[value.buffer];
    buffer.result = !buffer.contents;
    schedule_.nodes[id] = {value.buffer, value.shape, value.encoding};
  }

  // A carry exchanges two buffers. So the next value is first copied, unless it is in one that each step makes anew,
  // and that no other state takes.
  void carry(const TensorDecl& state, std::set<BufferId>& carried) {
    BufferId next = values_[state.node].buffer;
    if (!job().buffers[next].is_forgotten_each_step() || !carried.insert(next).second) {
      Step step = step_for(state.node);
      const Value from = {next, job().buffers[next].type, job().buffers[next].shape};
      const Value to = step.allocate(from.type, from.shape);
      copy(step, from.shape, view_of(to), view_of(from));
      next = values_[state.node].buffer = to.buffer;
      place(state.node);
    }
    job().carries.push_back({next, values_[state.start].buffer});
  }

  const Program& program_;
  const Case& input_;
  Random seeds_;
  Schedule schedule_;
  // For each node:
  std::vector<Value> values_;
  std::vector<bool> changes_;  // From step to step.
  std::vector<std::string> names_;
};

}  // namespace

Schedule schedule_builtin(const Program& program, const Case& input) { return Scheduler(program, input).run(); }

}  // namespace tpcheck::cuda
