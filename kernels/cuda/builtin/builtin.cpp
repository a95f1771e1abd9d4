#include "kernels/cuda/builtin/builtin.h"

#include <algorithm>
#include <set>

#include "core/overloaded.h"
#include "device/names.h"
#include "kernels/cuda/builtin/convert.h"
#include "kernels/cuda/builtin/families.h"
#include "kernels/cuda/builtin/fusions.h"
#include "kernels/cuda/builtin/quantize.h"
#include "kernels/cuda/builtin/recurrent.h"
#include "numeric/random.h"

namespace tpcheck::cuda {
namespace {

class Scheduler {
 public:
  Scheduler(const Program& program, const Case& input)
      : program_(program),
        input_(input),
        seeds_(input.choice_seed, "stochastic rounding"),
        values_(program.nodes.size()),
        changes_(program.nodes.size()),
        names_(buffer_names(program)),
        only_multiplied_(views_for_products(program)),
        fusions_(program) {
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
    const TensorDecl& declared = program_.tensors[index];
    const auto held = [in_place = declared.blocks && device_decodes(*declared.blocks)](const Tensor& values) {
      return in_place ? values : values.without_encoding();
    };
    const Tensor tensor = held(input_.values.at(index));
    Buffer buffer = holding(step.name, step.location, tensor);
    buffer.read_only = declared.role != Role::State;
    const BufferId id = job().add(std::move(buffer));
    const auto upload = [=](const Tensor& values, StepRequest& to) { to.uploads[id] = held(values).in_memory(); };
    if (declared.role == Role::Input) schedule_.feeds.push_back({index, upload});
    return {id, tensor.type(), tensor.shape(), encoding_of(tensor)};
  }

  // `step` may already have its first operand.
  Value compute(Step& step, const Node& node) {
    const Sizes& sizes = input_.sizes;
    const bool takes_views = std::holds_alternative<op::Matmul>(node.operation);
    for (size_t i = step.operands.size(); i < node.operands.size() && !takes_views; ++i) {
      step.operands.push_back(values_[node.operands[i]].packed());
    }
    return std::visit(Overloaded{
                          [&](const op::Leaf& named) { return leaf(step, named.tensor); },
                          [&](const op::Literal& number) { return step.constant(literal(number.value, step.type)); },
                          [&](const op::DimValue& dim) { return step.constant(scalar(step.type, sizes[dim.dim])); },
                          [&](const op::Slice& slice) { return schedule(step, slice, slice.start.integer(sizes)); },
                          [&](const op::Matmul& matmul) {
                            return schedule(step, matmul, values_[node.operands[0]], values_[node.operands[1]]);
                          },
                          [&](const auto& other) { return schedule(step, other); },
                      },
                      node.operation);
  }

  // The node as a view, if its readers can read through it. A claim's subject must be left in a buffer.
  std::optional<RowView> read_through(Step& step, NodeId id) {
    const Node& node = program_.nodes[id];
    const auto is_subject = [&](const Claim& claim) { return program_.tensors[claim.tensor].node == id; };
    if (node.operands.empty() || std::ranges::any_of(program_.claims, is_subject)) return std::nullopt;
    const NodeValue& operand = values_[node.operands[0]];
    if (!operand.stored().encoding && !only_multiplied_[id]) return std::nullopt;
    return rearranged(step, node.operation, operand.view().value_or(RowView::of(operand.stored())),
                      [&](Step& on_table) { return compute(on_table, node); });
  }

  bool changes_each_step(const Node& node) const {
    if (const auto* named = std::get_if<op::Leaf>(&node.operation)) {
      return program_.tensors[named->tensor].role != Role::Param;
    }
    return draws(node.operation) ||
           std::ranges::any_of(node.operands, [&](NodeId operand) { return changes_[operand]; });
  }

  // Calls `work` with a step of the node. What it adds runs only once, unless the node changes.
  template <class Work>
  auto work_on(NodeId id, Work work) {
    const size_t first_buffer = job().buffers.size();
    const size_t first_call = job().calls.size();
    Step step = step_for(id);
    auto result = work(step);
    if (changes_[id]) return result;
    for (Buffer& buffer : std::span(job().buffers).subspan(first_buffer)) buffer.lasting = true;
    for (KernelCall& call : std::span(job().calls).subspan(first_call)) call.first_step_only = true;
    return result;
  }

  NodeValue packed_on_demand(NodeId id, RowView view) {
    return {std::move(view), [this, id](const RowView& wanted) {
              return work_on(id, [&](Step& step) { return packed(step, wanted); });
            }};
  }

  void add(NodeId id) {
    const Node& node = program_.nodes[id];
    changes_[id] = changes_each_step(node);
    if (const auto fusion = fusions_.at.find(id); fusion != fusions_.at.end()) add(fusion->second, id);
    if (fusions_.covered[id]) return;
    values_[id] = work_on(id, [&](Step& step) {
      if (const std::optional<RowView> view = read_through(step, id)) return packed_on_demand(id, *view);
      // A kernel may leave its result in a wider type, which holds the same values.
      const Value value = cast(step, compute(step, node), node.type);
      TPCHECK_ASSERT(value.shape == step.shape);
      if (!std::holds_alternative<op::Leaf>(node.operation)) place(id, value);
      return value.encoding ? packed_on_demand(id, RowView::of(value)) : NodeValue(value);
    });
  }

  void add(const Fusion& fusion, NodeId first) {
    Step step = step_for(first);
    step.location = fusion.call->location;
    for (const NodeId argument : fusion.call->arguments) step.operands.push_back(values_[argument].packed());
    const std::vector<Value> results = schedule(step, *fusion.call, fusion.kept);
    for (size_t i = 0; i < results.size(); ++i) {
      const NodeId id = fusion.results[i];
      if (id < 0) continue;
      job().buffers[results[i].buffer].name = names_[id];
      place(id, results[i]);
      values_[id] = NodeValue(results[i]);
    }
  }

  void place(NodeId id, const Value& value) {
    Buffer& buffer = job().buffers[value.buffer];
    buffer.result = !buffer.contents;
    schedule_.nodes[id] = {value.buffer, value.shape, value.encoding};
  }

  // A carry exchanges two buffers. So the next value is first copied, unless it is in one that each step makes anew,
  // and that no other state takes.
  void carry(const TensorDecl& state, std::set<BufferId>& carried) {
    Value next = values_[state.node].stored();
    if (!job().buffers[next.buffer].is_forgotten_each_step() || !carried.insert(next.buffer).second) {
      Step step = step_for(state.node);
      const Value from = {next.buffer, job().buffers[next.buffer].type, job().buffers[next.buffer].shape};
      const Value to = step.allocate(from.type, from.shape);
      copy(step, from.shape, view_of(to), view_of(from));
      next.buffer = to.buffer;
      place(state.node, next);
    }
    job().carries.push_back({next.buffer, values_[state.start].stored().buffer});
  }

  const Program& program_;
  const Case& input_;
  Random seeds_;
  Schedule schedule_;
  // For each node:
  std::vector<NodeValue> values_;
  std::vector<bool> changes_;  // From step to step.
  std::vector<std::string> names_;
  std::vector<bool> only_multiplied_;
  Fusions fusions_;
};

}  // namespace

Schedule schedule_builtin(const Program& program, const Case& input) { return Scheduler(program, input).run(); }

}  // namespace tpcheck::cuda
