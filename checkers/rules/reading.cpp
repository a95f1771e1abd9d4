#include "checkers/rules/reading.h"

#include "checkers/rules/rounding.h"
#include "core/overloaded.h"
#include "reference/layout.h"

namespace tpcheck::rules {
namespace {

using F = op::Function;

bool works_on_floats(const Program& program, const Node& node) {
  const auto is_float_node = [&](NodeId id) { return is_float(program.nodes[id].type); };
  return is_float(node.type) || std::any_of(node.operands.begin(), node.operands.end(), is_float_node);
}

bool only_moves(const Node& node) {
  const auto moves = []<class Op>(const Op&) {
    return (reference::Rearrangement<Op> && !std::same_as<Op, op::Concat>) || std::same_as<Op, op::Gather>;
  };
  return std::visit(moves, node.operation);
}

// A narrow float may be reached through f32. Of CUDA's conversions only those to bool and between f32 and f64 flush,
// but other hardware also does where it drops bits of an f32.
Reading of_conversion(const Plan& plan, const Node& node) {
  const NodeId source = node.operands[0];
  const Scalar from = plan.program.nodes[source].type;
  const int precision = format_of(node.type).precision;
  const bool through_f32 = is_float(node.type) && precision < format_of(Scalar::F32).precision;
  const bool drops_bits = through_f32 && from == Scalar::F32 && plan.nodes[source].bits > precision;
  const bool with_f64 = (node.type == Scalar::F64) != (from == Scalar::F64);
  return {through_f32, node.type == Scalar::Bool || with_f64 || (drops_bits && plan.any_kernel())};
}

// Flushing cannot change `round`, or a comparison with a value that is far from zero.
bool flush_may_show(const Node& node, int operand, const std::map<NodeId, Bound>& bounds) {
  if (!is_function(node, {F::Less, F::LessEqual, F::Equal, F::NotEqual})) return !is_function(node, {F::Round});
  const auto others = bounds.at(node.operands[1 - operand]).computed.cells();
  return std::any_of(others.begin(), others.end(), flush_may_turn_comparison);
}

}  // namespace

bool flush_may_turn_comparison(const Enclosure& other) { return mignitude(other) <= kLeastNormal; }

bool Reading::changes(const Enclosure& x) const {
  const bool fits = holds(Scalar::F32, x.quantum, magnitude(x)) && magnitude(x) < 0x1p127;
  return (narrows && !fits) || (flushes && may_be_subnormal(x));
}

Reading reading_of(const Plan& plan, const Node& node, int operand, const std::map<NodeId, Bound>& bounds) {
  const bool on_floats = works_on_floats(plan.program, node);
  const auto in_f32 = [](bool narrows) { return Reading{narrows, true}; };
  const auto adding = [&](const op::Accumulation& sum) { return in_f32(on_floats && sum.acc.type != Scalar::F64); };
  const Reading reading =
      std::visit(Overloaded{
                     [&](const op::Convert&) { return of_conversion(plan, node); },
                     [&](const op::Elementwise& elementwise) {
                       if (elementwise.function != F::Where)
                         return Reading{on_floats, flush_may_show(node, operand, bounds)};
                       return operand == 0 ? in_f32(false) : Reading{.narrows = is_float(node.type)};
                     },
                     [&](const op::Reduce& reduce) {
                       return reduce.kind == op::Reduce::Kind::LogSumExp ? in_f32(true) : adding(reduce.accumulation);
                     },
                     [&](const op::Matmul& matmul) { return adding(matmul.accumulation); },
                     [&](const op::Normalize&) { return in_f32(true); },
                     [&](const op::Attention&) { return in_f32(true); },
                     [&](const op::Rope&) { return in_f32(true); },
                     [&](const op::Quantize&) { return in_f32(true); },
                     [&](const op::TopK&) { return in_f32(on_floats); },
                     [&](const op::Concat&) { return Reading{.narrows = node.type == Scalar::F32}; },
                     [](const auto&) { return Reading{}; },
                 },
                 node.operation);
  // A wide f32 is a code times its scale, which any reader may decode in f32. Moving it changes nothing.
  const NodeId source = node.operands[operand];
  const bool decodes = plan.program.nodes[source].type == Scalar::F32 && !only_moves(node);
  return {(reading.narrows || decodes) && plan.nodes[source].wide, reading.flushes && plan.fast()};
}

Outcome as_read(const Enclosure& x, int bits, Reading reading, const Plan& plan) {
  const Outcome outcome = reading.narrows ? or_skipped(rounded(x, {}, plan, bits), x) : Outcome{x, {}};
  return reading.flushes ? or_flushed(outcome) : outcome;
}

}  // namespace tpcheck::rules
