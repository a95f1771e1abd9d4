#include "checkers/rules/plan.h"

#include <algorithm>

#include "core/overloaded.h"
#include "reference/layout.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

using F = op::Function;

bool is_function(const Node& node, std::initializer_list<F> functions) {
  const auto* elementwise = std::get_if<op::Elementwise>(&node.operation);
  return elementwise && std::find(functions.begin(), functions.end(), elementwise->function) != functions.end();
}

bool is_rearrangement(const Node& node) {
  return std::visit([]<class Op>(const Op&) { return reference::Rearrangement<Op>; }, node.operation);
}

// The operands of which a node's every value is one, or one's negation.
std::span<const NodeId> passed_through(const Node& node) {
  const std::span<const NodeId> operands = node.operands;
  if (is_rearrangement(node) || is_function(node, {F::Negate, F::Abs, F::Min, F::Max})) return operands;
  if (is_function(node, {F::Where})) return operands.subspan(1);
  using Kind = op::Reduce::Kind;
  const auto* reduce = std::get_if<op::Reduce>(&node.operation);
  const auto* top = std::get_if<op::TopK>(&node.operation);
  const bool selects = (reduce && (reduce->kind == Kind::Max || reduce->kind == Kind::Min)) || (top && !top->indices) ||
                       std::holds_alternative<op::Gather>(node.operation);
  return operands.first(selects ? 1 : 0);
}

int significant_bits(const Node& node, const std::vector<Plan::NodePlan>& plans) {
  const int of_type = format_of(node.type).precision;
  const auto of_operand = [&](int operand) { return plans[node.operands[operand]].bits; };
  if (std::holds_alternative<op::Leaf>(node.operation)) return of_type;
  if (const auto* literal = std::get_if<op::Literal>(&node.operation)) {
    const double value = literal->value.lo;
    if (value == literal->value.hi)
      return value == 0 || std::isinf(value) ? 1 : exponent_of(value) - quantum_of(value) + 1;
  }
  if (const auto* convert = std::get_if<op::Convert>(&node.operation)) {
    // Wrapping and saturating give values with all of the type's bits.
    const int rounded =
        is_float(node.type) && convert->rounding == Rounding{node.type} ? std::min(of_type, of_operand(0)) : of_type;
    return convert->stored ? rounded : std::max(rounded, of_operand(0));
  }
  if (const auto sources = passed_through(node); !sources.empty()) {
    int most = 1;
    for (const NodeId source : sources) most = std::max(most, plans[source].bits);
    return most;
  }
  if (!is_float(node.type)) return node.type == Scalar::Bool ? 1 : 63;
  if (!is_function(node, {F::Multiply})) return 53;
  // A power of two has one bit, and adds none.
  const int sum = of_operand(0) + of_operand(1);
  return std::min(53, std::min(of_operand(0), of_operand(1)) == 1 ? sum - 1 : sum);
}

bool is_wide(const Node& node, const std::vector<Plan::NodePlan>& plans) {
  if (node.type == Scalar::F64 || node.type == Scalar::I32 || node.type == Scalar::I64) return true;
  const bool skippable_to_integer = std::holds_alternative<op::Convert>(node.operation) && !is_float(node.type);
  const auto sources = skippable_to_integer ? std::span<const NodeId>(node.operands) : passed_through(node);
  return std::any_of(sources.begin(), sources.end(), [&](NodeId source) { return plans[source].wide; });
}

// Sums and products commute with wrapping, so nothing sees the bits that a later, narrower wrap drops.
bool hides_high_bits(const Node& reader, const Plan::NodePlan& plan, Scalar type) {
  if (is_float(reader.type) || reader.type == Scalar::Bool || format_of(reader.type).bytes > format_of(type).bytes)
    return false;
  if (const auto* convert = std::get_if<op::Convert>(&reader.operation)) {
    return !convert->rounding.saturate && (convert->stored || plan.wraps);
  }
  return plan.wraps && (is_rearrangement(reader) || is_function(reader, {F::Negate, F::Add, F::Subtract, F::Multiply}));
}

}  // namespace

Plan::Plan(const Program& program, Kernels kernels) : program(program), kernels(kernels), nodes(program.nodes.size()) {
  std::vector<int> readers(nodes.size());
  for (size_t id = 0; id < nodes.size(); ++id) {
    const Node& node = program.nodes[id];
    nodes[id].bits = significant_bits(node, nodes);
    nodes[id].wide = is_wide(node, nodes);
    for (const NodeId operand : node.operands) ++readers[operand];
  }

  for (size_t id = 0; id < nodes.size(); ++id) nodes[id].wraps = readers[id] > 0;
  for (const Claim& claim : program.claims) nodes[program.tensors[claim.tensor].node].wraps = false;
  for (size_t id = nodes.size(); id-- > 0;) {
    const Node& node = program.nodes[id];
    for (const NodeId operand : node.operands) {
      nodes[operand].wraps &= hides_high_bits(node, nodes[id], program.nodes[operand].type);
    }
    if (!any_kernel() || !is_function(node, {F::Add})) continue;
    for (const int side : {0, 1}) {
      const auto sum = sum_behind(program, node.operands[side]);
      const NodeId other = node.operands[1 - side];
      if (sum && readers[*sum] == 1 && readers[node.operands[side]] == 1) nodes[*sum].addend = other;
    }
  }
}

}  // namespace tpcheck
