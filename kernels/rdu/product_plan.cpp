#include "kernels/rdu/product_plan.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "data/block_groups.h"
#include "device/arithmetic.h"

namespace tpcheck::rdu {
namespace {

constexpr int kActivationBlock = 32;

// Whether the node is a whole tensor of codes with its rows as they are.
std::optional<Encoding> encoding_of_rows(const Program& program, NodeId id) {
  const Node& node = program.nodes[id];
  if (const auto* leaf = std::get_if<op::Leaf>(&node.operation)) return program.tensors[leaf->tensor].blocks;
  if (const auto* quantize = std::get_if<op::Quantize>(&node.operation)) return quantize->encoding;
  if (!std::holds_alternative<op::Reshape>(node.operation)) return std::nullopt;
  const SymbolicShape& from = program.nodes[node.operands[0]].shape;
  const bool keeps_rows = !from.empty() && !node.shape.empty() && from.back().text() == node.shape.back().text();
  return keeps_rows ? encoding_of_rows(program, node.operands[0]) : std::nullopt;
}

// The encoding of the tensor whose whole rows the node's lines along `axis` are, through patterns of loads alone.
std::optional<Encoding> encoding_of_lines(const Program& program, NodeId id, int axis) {
  for (;; id = program.nodes[id].operands[0]) {
    const Node& node = program.nodes[id];
    const auto* slice = std::get_if<op::Slice>(&node.operation);
    if (const auto* transpose = std::get_if<op::Transpose>(&node.operation)) {
      axis = transpose->axes[axis];
    } else if (slice == nullptr || slice->axis == axis) {
      return axis + 1 == std::ssize(node.shape) ? encoding_of_rows(program, id) : std::nullopt;
    }
  }
}

std::optional<Rounding> if_coarse(const Rounding& rounding) {
  return holds(rounding.type, Scalar::F32) ? std::nullopt : std::optional(rounding);
}

}  // namespace

Shares shares_of(int64_t length, const Rdu& rdu) {
  const int64_t each = count_parts(count_parts(length, rdu.machine.tile), rdu.chips) * rdu.machine.tile;
  return {std::min(each, length), static_cast<int>(count_parts(length, each))};
}

ProductPlan::ProductPlan(const Program& program, NodeId node, const Rdu& rdu) {
  const std::vector<NodeId>& operands = program.nodes[node].operands;
  const op::Accumulation& accumulation = std::get<op::Matmul>(program.nodes[node].operation).accumulation;
  const auto holds_both = [&](Scalar type) {
    return holds(type, program.nodes[operands[0]].type) && holds(type, program.nodes[operands[1]].type);
  };
  const auto encoding_of = [&](int side) {
    const int rank = static_cast<int>(program.nodes[operands[side]].shape.size());
    return encoding_of_lines(program, operands[side], rank - 1 - side);
  };
  const bool regroups = may_regroup(accumulation);
  const bool wraps = accumulation.acc == Rounding{Scalar::I32};
  const bool tiles_apart = rdu.machine.order == Machine::Order::ByTile;
  is_pairwise = accumulation.order == op::Order::Pairwise;
  may_split_terms = rdu.chips > 1 && rdu.splits_k && (regroups || wraps);
  if (may_split_terms && regroups) all_reduce = if_coarse(rdu.machine.all_reduce.rounding);

  const std::optional<Encoding> a = encoding_of(0);
  const std::optional<Encoding> b = encoding_of(1);
  if (regroups && a && b && has_integer_codes(*a) && has_integer_codes(*b) &&
      (is_int8_activation(*a) || is_int8_activation(*b))) {
    path = Path::Codes;
    activations_first = is_int8_activation(*a);
    const auto* format = std::get_if<BlockFormat>(activations_first ? &*b : &*a);
    code_run = std::min({rdu.machine.tile, kActivationBlock, format ? group_form(*format).length : kActivationBlock});
  } else if (wraps && holds_both(Scalar::I8)) {
    path = Path::Bytes;
  } else if (accumulation.acc == Rounding{} && !is_pairwise && holds_both(Scalar::F32)) {
    path = holds_both(Scalar::BF16) && (regroups || !tiles_apart) ? Path::Floats : Path::Vector;
  }
  by_tile = path == Path::Floats && tiles_apart;
  if (path == Path::Floats) spill = if_coarse(rdu.machine.spill.rounding);
}

std::optional<Rounding> ProductPlan::partials() const {
  return spill && (!all_reduce || spill->is_stochastic()) ? spill : all_reduce;
}

Split ProductPlan::split(int64_t rows, int64_t columns, int64_t terms, const Rdu& rdu) const {
  using enum Split::Along;
  for (const auto& [along, length] :
       {std::pair(Terms, may_split_terms ? terms : 1), {Columns, columns}, {Rows, rows}}) {
    if (const Shares shares = shares_of(length, rdu); shares.chips > 1) return {along, shares};
  }
  return {};
}

// The neighbours in a finer type lie between those in a coarser one.
bool covers(const Rounding& declared, const Rounding& actual) {
  return holds(actual.type, declared.type) && (declared.is_stochastic() || declared.mode == actual.mode);
}

}  // namespace tpcheck::rdu
