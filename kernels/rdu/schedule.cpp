#include "kernels/rdu/schedule.h"

#include "core/overloaded.h"
#include "device/arithmetic.h"
#include "kernels/rdu/tiles/kernels.h"

namespace tpcheck::rdu {

Schedule::Schedule(const Program& program, const Rdu& rdu, Sizes sizes)
    : program(program), rdu(rdu), sizes(std::move(sizes)) {
  sites.reserve(program.nodes.size());
  for (NodeId id = 0; id < std::ssize(program.nodes); ++id) add(id);
}

std::optional<Layout> Schedule::pattern_of(const Node& node, const Shape& shape) const {
  if (node.operands.empty()) return std::nullopt;
  const Site& operand = sites[node.operands[0]];
  using Result = std::optional<Layout>;
  return std::visit(
      Overloaded{
          [&](const op::Transpose& transpose) -> Result { return operand.layout.transposed(transpose.axes); },
          [&](const op::Slice& slice) -> Result {
            return operand.layout.sliced(slice.axis, slice.start.integer(sizes), shape[slice.axis], slice.step);
          },
          [&](const op::Reshape&) { return operand.layout.reshaped(shape); },
          [&](const op::Convert& convert) {
            const bool is_idle = operand.held == node.type && program.nodes[node.operands[0]].type == node.type &&
                                 changes_nothing(convert.rounding, node.type);
            return is_idle ? Result(operand.layout) : Result();
          },
          [](const auto&) { return Result(); },
      },
      node.operation);
}

void Schedule::add(NodeId id) {
  const Node& node = program.nodes[id];
  const Shape shape = shape_at(node.shape, sizes);
  Site site = {.owner = id, .layout = Layout::packed(shape), .held = node.type, .changes = draws(node.operation)};
  for (const NodeId operand : node.operands) site.changes |= sites[operand].changes;
  if (const std::optional<Layout> pattern = pattern_of(node, shape)) {
    const Site& operand = sites[node.operands[0]];
    return sites.push_back(
        {.owner = operand.owner, .layout = *pattern, .held = operand.held, .changes = operand.changes});
  }
  const auto moves = [&] { site.held = sites[node.operands[0]].held; };
  std::visit(Overloaded{
                 [&](const op::Leaf& leaf) { site.changes = program.tensors[leaf.tensor].role != Role::Param; },
                 [&](const op::Quantize& quantize) {
                   if (std::holds_alternative<ScaledCodes>(quantize.encoding)) site.held = Scalar::F64;
                 },
                 [&](const op::Reshape&) { moves(); },
                 [&](const op::Repeat&) { moves(); },
                 [&](const op::Gather&) { moves(); },
                 [&](const op::Matmul&) {
                   const ProductPlan plan(program, id, rdu);
                   site.split =
                       plan.split(shape.rbegin()[1], shape.back(), sites[node.operands[0]].layout.shape.back(), rdu);
                   site.changes |= plan.partials().value_or(Rounding{}).is_stochastic();
                 },
                 [](const auto&) {},
             },
             node.operation);
  sites.push_back(std::move(site));
  if (std::holds_alternative<op::Leaf>(node.operation)) return;
  Stage rehearsal(program, id, rdu, sizes, true);
  rehearsal.demand.kernel = name_of(node.operation);
  run_kernel(rehearsal, {});
  sites.back().demand = std::move(rehearsal.demand);
}

View Schedule::view_of(NodeId id, std::span<const Tensor> buffers) const {
  return {buffers.empty() ? nullptr : &buffers[sites[id].owner], program.nodes[id].type, sites[id].layout};
}

void Schedule::run_kernel(Stage& stage, std::span<const Tensor> buffers) const {
  const Node& node = program.nodes[stage.id];
  stage.type = sites[stage.id].held;
  stage.operands.reserve(node.operands.size());
  for (const NodeId operand : node.operands) stage.operands.push_back(view_of(operand, buffers));
  std::visit(Overloaded{
                 [](const op::Leaf&) { TPCHECK_UNREACHABLE(); },
                 [](const op::Transpose&) { TPCHECK_UNREACHABLE(); },
                 [](const op::Slice&) { TPCHECK_UNREACHABLE(); },
                 [&](const auto& operation) { run(stage, operation); },
             },
             node.operation);
}

std::pair<Tensor, std::optional<Lapse>> Schedule::execute(NodeId id, std::span<const Tensor> buffers,
                                                          uint64_t seed) const {
  Stage stage(program, id, rdu, sizes, false, seed);
  run_kernel(stage, buffers);
  return {stage.finish(), stage.lapse()};
}

Tensor Schedule::packed(NodeId id, std::span<const Tensor> buffers) const {
  const Site& site = sites[id];
  const Tensor& buffer = buffers[site.owner];
  Stage stage(program, id, rdu, sizes, false);
  if (site.layout.is_packed() && element_count(stage.shape) == buffer.size())
    return buffer.without_encoding().reshaped(stage.shape);
  stage.type = site.held;
  stage.operands = {view_of(id, buffers)};
  run(stage, op::Reshape{});
  return stage.finish();
}

}  // namespace tpcheck::rdu
