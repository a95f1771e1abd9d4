#include "checkers/witness/cost.h"

#include <fmt/core.h>

#include "checkers/conform/judged_tiles.h"
#include "program/launch.h"

namespace tpcheck {
namespace {

constexpr double kCostOfNode = 100;
constexpr double kCostOfScore = 4;
constexpr double kCostOfWarp = 10;
constexpr double kCostOfGap = 0.5;
constexpr double kMostCost = 0x1p33;

double elements(const SymbolicShape& shape, const Sizes& sizes) {
  double count = 1;
  for (const int64_t length : shape_at(shape, sizes)) count *= static_cast<double>(length);
  return count;
}

// The elements of a buffer that has strides, gaps included.
double spanned(const TensorDecl& tensor, const Sizes& sizes) {
  if (!tensor.strides) return 0;
  double longest = 0;
  for (size_t axis = 0; axis < tensor.strides->steps.size(); ++axis)
    longest = std::max(longest, elements({tensor.shape[axis], tensor.strides->steps[axis]}, sizes));
  return longest + elements({tensor.strides->offset}, sizes);
}

// The scores of an Attention node, and none for any other.
double scores(const Program& program, const Node& node, const Sizes& sizes) {
  if (!std::holds_alternative<op::Attention>(node.operation)) return 0;
  SymbolicShape shape = node.shape;
  shape.back() = program.nodes[node.operands[1]].shape.rbegin()[1];
  return elements(shape, sizes);
}

// A user's launch may have far more threads than elements.
double warps(const Launch& launch, const Sizes& sizes) {
  const auto product = [&](const std::vector<Formula>& lengths) {
    double all = 1;
    for (const Formula& length : lengths) all *= length.value(sizes).nearest;
    return all;
  };
  if (!launch.runs_at(sizes)) return 0;
  const double count = product(launch.grid) * std::ceil(product(launch.block) / 32);
  return count > 0 && count < kInfinity ? count : 0;
}

bool is_emulated(const Rounding& acc) {
  return is_float(acc.type) && acc != Rounding{} && acc != Rounding{Scalar::F64};
}

// What a declared order or accumulator adds to the cost of `sums` sums. A block's idle threads work too, and a sum in
// order has one thread.
double cost_of_declared(const op::Accumulation& accumulation, double sums, double terms) {
  const bool in_order = accumulation.order == op::Order::Sequential;
  const double each =
      (accumulation.order == op::Order::Pairwise ? 0.5 : 0.1) * (is_emulated(accumulation.acc) ? 10 : 1);
  if (!is_emulated(accumulation.acc) && accumulation.order != op::Order::Pairwise)
    return in_order ? 256 * terms * each : 0;
  return std::max<double>(sums, in_order ? 256 : 8) * terms * each;
}

// Tensor cores are by far the cheapest way to execute a multiply-add, and a declared accumulator the dearest.
double multiply_adds_per_unit(const Program& program, const Node& node, const op::Accumulation& accumulation) {
  const auto is_narrow = [&](NodeId operand) { return format_of(program.nodes[operand].type).precision <= 11; };
  if (accumulation.order == op::Order::Pairwise || (is_float(accumulation.acc.type) && accumulation.acc != Rounding{}))
    return 4;
  return accumulation.order == op::Order::Any && is_narrow(node.operands[0]) && is_narrow(node.operands[1]) ? 100 : 30;
}

// `in_tiles` says of each node whether only a small part of it exists at once.
std::optional<Unsupported> obstacle(const Program& program, const Sizes& sizes, int64_t steps,
                                    const std::vector<bool>& in_tiles = {}) {
  for (size_t id = 0; id < program.nodes.size(); ++id) {
    const Node& node = program.nodes[id];
    // Judging a computed tensor takes about 180 bytes an element, and reading a given one half that.
    const bool is_given = node.operands.empty() || (std::holds_alternative<op::Transpose>(node.operation) &&
                                                    program.nodes[node.operands[0]].operands.empty());
    // One in tiles takes its 24 bytes only where a result is not finite, or a claim is measured.
    const int limit = id < in_tiles.size() && in_tiles[id] ? 27 : is_given ? 26 : 25;
    if (elements(node.shape, sizes) <= power_of_two(limit)) continue;
    return Unsupported(
        node.location,
        fmt::format(
            "a tensor of shape {} has more than the 2^{} elements that a run can hold; pass smaller sizes with --dim",
            to_string(shape_at(node.shape, sizes)), limit));
  }
  const auto most = static_cast<int64_t>(kMostCost / case_cost(program, sizes));
  if (most >= steps) return std::nullopt;
  return Unsupported(
      {program.path.string()},
      most > 0 ? fmt::format("{} steps would take too long at these sizes, where a run can take {}", steps, most)
               : "one run at these sizes would take too long; pass smaller sizes with --dim");
}

}  // namespace

double case_cost(const Program& program, const Sizes& sizes) {
  double cost = 0;
  for (const Launch& launch : program.launches) cost += kCostOfWarp * warps(launch, sizes);
  for (const TensorDecl& tensor : program.tensors) cost += kCostOfGap * spanned(tensor, sizes);
  for (const Node& node : program.nodes) {
    const double count = elements(node.shape, sizes);
    cost += kCostOfNode + count;
    if (const auto* matmul = std::get_if<op::Matmul>(&node.operation)) {
      const auto terms = static_cast<double>(program.nodes[node.operands[0]].shape.back().integer(sizes));
      cost += count * terms / multiply_adds_per_unit(program, node, matmul->accumulation) +
              cost_of_declared(matmul->accumulation, count, terms);
    }
    if (const auto* reduce = std::get_if<op::Reduce>(&node.operation)) {
      const SymbolicShape& shape = program.nodes[node.operands[0]].shape;
      const auto terms = static_cast<double>(shape[reduce->axis].integer(sizes));
      cost += cost_of_declared(reduce->accumulation, elements(shape, sizes) / terms, terms);
    }
    if (const auto* attention = std::get_if<op::Attention>(&node.operation)) {
      const auto terms = static_cast<double>(program.nodes[node.operands[0]].shape.back().integer(sizes) +
                                             node.shape.back().integer(sizes));
      const double per_unit = multiply_adds_per_unit(program, node, attention->accumulation) / 2;
      cost += scores(program, node, sizes) * (kCostOfScore + terms / per_unit);
    }
  }
  return cost;
}

bool is_runnable(const Program& program, const Sizes& sizes, int64_t steps) { return !obstacle(program, sizes, steps); }

void require_runnable(const Program& program, const Sizes& sizes, int64_t steps) {
  if (const std::optional<Unsupported> found = obstacle(program, sizes, steps)) throw Unsupported(*found);
}

void require_judgeable(const Program& program, const Sizes& sizes) {
  if (is_runnable(program, sizes, 1)) return;
  const auto is_countless = [&](const Node& node) { return elements(node.shape, sizes) > kMostCost; };
  std::vector<bool> in_tiles;
  if (std::ranges::none_of(program.nodes, is_countless)) {
    for (const int64_t cells : cells_in_judging(program, sizes)) in_tiles.push_back(cells <= int64_t{1} << 24);
  }
  if (const std::optional<Unsupported> found = obstacle(program, sizes, 1, in_tiles)) throw Unsupported(*found);
}

}  // namespace tpcheck
