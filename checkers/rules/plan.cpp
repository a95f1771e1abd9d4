#include "checkers/rules/plan.h"

#include <algorithm>

#include "kernels/rdu/product_plan.h"
#include "reference/layout.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

using F = op::Function;

bool is_rearrangement(const Node& node) {
  return std::visit([]<class Op>(const Op&) { return reference::Rearrangement<Op>; }, node.operation);
}

// The products of such scales and their codes are exact, and f32 need not hold them.
bool has_f32_scales(const Node& node) {
  const auto* quantize = std::get_if<op::Quantize>(&node.operation);
  return quantize && std::holds_alternative<ScaledCodes>(quantize->encoding);
}

int significant_bits(const Node& node, const Plan& plan) {
  const std::vector<Plan::NodePlan>& plans = plan.nodes;
  const int of_type = format_of(node.type).precision;
  const auto of_operand = [&](int operand) { return plans[node.operands[operand]].bits; };
  if (std::holds_alternative<op::Leaf>(node.operation)) return of_type;
  if (const auto* quantize = std::get_if<op::Quantize>(&node.operation)) {
    const int decoded = has_f32_scales(node) ? 53 : of_type;
    return quantize->use == op::Quantize::Use::Permitted ? std::max(decoded, of_operand(0)) : decoded;
  }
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
  // A power of two has one bit, and adds none.
  if (is_function(node, {F::Divide}) && !plan.fast() && of_operand(1) == 1) return std::min(53, of_operand(0));
  if (!is_function(node, {F::Multiply})) return 53;
  const int sum = of_operand(0) + of_operand(1);
  return std::min(53, std::min(of_operand(0), of_operand(1)) == 1 ? sum - 1 : sum);
}

bool is_wide(const Node& node, const std::vector<Plan::NodePlan>& plans) {
  if (node.type == Scalar::F64 || node.type == Scalar::I32 || node.type == Scalar::I64) return true;
  if (has_f32_scales(node)) return true;
  const auto* quantize = std::get_if<op::Quantize>(&node.operation);
  const bool may_pass_on = (std::holds_alternative<op::Convert>(node.operation) && !is_float(node.type)) ||
                           (quantize && quantize->use == op::Quantize::Use::Permitted);
  const auto sources = may_pass_on ? std::span<const NodeId>(node.operands) : passed_through(node);
  return std::any_of(sources.begin(), sources.end(), [&](NodeId source) { return plans[source].wide; });
}

bool is_stored(const Node& node, const Plan& plan) {
  if (std::holds_alternative<op::Leaf>(node.operation)) return true;
  const auto sources = passed_through(node);
  return !sources.empty() && !is_function(node, {F::Negate, F::Abs}) &&
         std::all_of(sources.begin(), sources.end(), [&](NodeId source) {
           return plan.nodes[source].stored && plan.program.nodes[source].type == node.type;
         });
}

bool keeps_axes(const Node& node, const Program& program) {
  const auto long_lengths = [](const SymbolicShape& shape) {
    std::vector<std::string> lengths;
    for (const Formula& length : shape) {
      if (length.text() != "1") lengths.push_back(length.text());
    }
    return lengths;
  };
  return !std::holds_alternative<op::Reshape>(node.operation) ||
         long_lengths(node.shape) == long_lengths(program.nodes[node.operands[0]].shape);
}

// The built-in CUDA kernels round no partial sum.
std::optional<Rounding> partials_of(NodeId id, const Plan& plan) {
  const Operation& operation = plan.program.nodes[id].operation;
  const auto* matmul = std::get_if<op::Matmul>(&operation);
  if (plan.rdu) return matmul ? rdu::ProductPlan(plan.program, id, *plan.rdu).partials() : std::nullopt;
  const auto* reduce = std::get_if<op::Reduce>(&operation);
  if (!plan.any_kernel() || (!matmul && !reduce)) return std::nullopt;
  return (matmul ? matmul->accumulation : reduce->accumulation).partials;
}

// Sums and products commute with wrapping, so nothing sees the bits that a later, narrower wrap drops.
bool hides_high_bits(const Node& reader, const Plan::NodePlan& plan, Scalar type) {
  if (is_float(reader.type) || reader.type == Scalar::Bool || format_of(reader.type).bytes > format_of(type).bytes)
    return false;
  if (const auto* convert = std::get_if<op::Convert>(&reader.operation)) {
    return !convert->rounding.saturate && (convert->stored || plan.wraps);
  }
  if (const op::Accumulation* accumulation = accumulation_of(reader)) return plan.wraps && !accumulation->acc.saturate;
  return plan.wraps && (is_rearrangement(reader) || is_function(reader, {F::Negate, F::Add, F::Subtract, F::Multiply}));
}

// From the last node back, since a node wraps only if all its readers hide its high bits.
void find_wrapping(Plan& plan, const std::vector<int>& readers) {
  const Program& program = plan.program;
  for (size_t id = 0; id < readers.size(); ++id) plan.nodes[id].wraps = readers[id] > 0;
  for (const Claim& claim : program.claims) plan.nodes[program.tensors[claim.tensor].node].wraps = false;
  for (size_t id = readers.size(); id-- > 0;) {
    for (const NodeId operand : program.nodes[id].operands) {
      plan.nodes[operand].wraps &= hides_high_bits(program.nodes[id], plan.nodes[id], program.nodes[operand].type);
    }
  }
}

// A sum in any order can take its addend as one more term, if nothing else needs the sum alone. An accumulator that
// saturates, or has no infinity, would change an infinite addend.
void find_addends(Plan& plan, const std::vector<int>& readers) {
  const Program& program = plan.program;
  for (const Node& node : program.nodes) {
    if (!is_function(node, {F::Add, F::Subtract})) continue;
    for (const int side : {0, 1}) {
      const NodeId view = node.operands[side];
      const std::optional<NodeId> sum = sum_behind(program, view);
      if (!sum || readers[*sum] > 1 || readers[view] > 1) continue;
      const op::Accumulation& how = *accumulation_of(program.nodes[*sum]);
      const auto keeps_infinity = [](const Rounding& to) { return !to.saturate && format_of(to.type).has_infinity; };
      if (how.order != op::Order::Any || !keeps_infinity(how.acc) || !keeps_infinity(how.partials.value_or(how.acc)))
        continue;
      plan.nodes[*sum].addend = {node.operands[1 - side], view, is_function(node, {F::Subtract})};
    }
  }
}

}  // namespace

const op::Accumulation* accumulation_of(const Node& node) {
  using Kind = op::Reduce::Kind;
  if (const auto* matmul = std::get_if<op::Matmul>(&node.operation)) return &matmul->accumulation;
  const auto* reduce = std::get_if<op::Reduce>(&node.operation);
  const bool only_adds = reduce && (reduce->kind == Kind::Sum || reduce->kind == Kind::CumulativeSum);
  return only_adds ? &reduce->accumulation : nullptr;
}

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

bool is_function(const Node& node, std::initializer_list<F> functions) {
  const auto* elementwise = std::get_if<op::Elementwise>(&node.operation);
  return elementwise && std::find(functions.begin(), functions.end(), elementwise->function) != functions.end();
}

int sign_of_expm1(const Program& program, const Node& node) {
  if (!is_function(node, {F::Add, F::Subtract})) return 0;
  const bool subtracts = is_function(node, {F::Subtract});
  for (const int side : {0, 1}) {
    const Node* power = &program.nodes[node.operands[side]];
    while (std::holds_alternative<op::Convert>(power->operation)) power = &program.nodes[power->operands[0]];
    const auto* literal = std::get_if<op::Literal>(&program.nodes[node.operands[1 - side]].operation);
    const double one = subtracts ? 1 : -1;
    if (is_function(*power, {F::Exp}) && literal && literal->value.lo == one && literal->value.hi == one)
      return subtracts && side == 1 ? -1 : 1;
  }
  return 0;
}

Plan::Plan(const Program& program, Kernels kernels, std::optional<Generation> generation, std::optional<Rdu> rdu)
    : program(program), kernels(kernels), generation(generation), rdu(std::move(rdu)), nodes(program.nodes.size()) {
  std::vector<int> readers(nodes.size());
  for (size_t id = 0; id < nodes.size(); ++id) {
    const Node& node = program.nodes[id];
    nodes[id].bits = significant_bits(node, *this);
    nodes[id].wide = is_wide(node, nodes);
    nodes[id].stored = is_stored(node, *this);
    nodes[id].keeps_axes = keeps_axes(node, program);
    nodes[id].partials = partials_of(static_cast<NodeId>(id), *this);
    for (const NodeId operand : node.operands) ++readers[operand];
  }
  find_wrapping(*this, readers);
  if (any_kernel()) find_addends(*this, readers);
}

}  // namespace tpcheck
