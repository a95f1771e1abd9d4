#include "checkers/rules/parts.h"

#include "checkers/rules/fp8_unit.h"
#include "checkers/rules/quantize.h"
#include "checkers/rules/summation.h"
#include "core/overloaded.h"
#include "data/block_groups.h"
#include "reference/layout.h"

namespace tpcheck::rules {
namespace {

// Longer products than this are taken as written, which keeps their counts small.
constexpr int kMostRoundings = 16;

bool has_offsets(const GroupForm& form) { return form.bias != 0 || form.has_minimum || form.delta != 0; }

// An offset meets a stored sum only where it is the same for all of the sum's 32 terms.
bool takes_sums(BlockFormat format, const Plan& plan) {
  using enum BlockFormat;
  if (plan.rdu) return false;
  if (!plan.any_kernel()) return format == Q4_0 || format == Q4_1 || format == Q5_0 || format == Q5_1;
  const GroupForm form = group_form(format);
  return has_offsets(form) && form.length % kSumLength == 0;
}

Factors hull(const Factors& a, const Factors& b) {
  return {max(a.largest, b.largest),
          max(a.reach, b.reach),
          max(a.hidden, b.hidden),
          std::min(a.quantum, b.quantum),
          std::max(a.roundings, b.roundings),
          std::max(a.parts, b.parts),
          a.is_encoded || b.is_encoded,
          a.takes_sums || b.takes_sums};
}

bool has_parts(const Step& step) {
  return std::any_of(step.operands.begin(), step.operands.end(), [](const Bound& x) { return x.parts.has_value(); });
}

// `move` takes one grid of each of the first `count` operands to the result's.
template <class Move>
Parts moved(const Step& step, int count, const Move& move) {
  std::vector<Parts> operands;
  operands.reserve(count);
  for (int i = 0; i < count; ++i) operands.push_back(operand_parts(step, i));
  Parts result = operands[0];
  for (const Parts& operand : operands) result.factors = hull(result.factors, operand.factors);
  for (const auto member : {&Parts::offsets, &Parts::gaps, &Parts::slack}) {
    std::vector<Grid<Mag>> grids;
    grids.reserve(count);
    for (const Parts& operand : operands) grids.push_back(operand.*member);
    result.*member = move(grids);
  }
  return result;
}

bool holds_codes(Scalar type) { return type != Scalar::Bool && (!is_float(type) || format_of(type).bytes == 1); }

bool is_repeated(const Program& program, NodeId id) {
  const std::vector<Node>& nodes = program.nodes;
  const auto may_hide_repeat = [](const Operation& operation) {
    return std::holds_alternative<op::Convert>(operation) || std::holds_alternative<op::Transpose>(operation) ||
           std::holds_alternative<op::Reshape>(operation) || std::holds_alternative<op::Slice>(operation);
  };
  while (may_hide_repeat(nodes[id].operation)) id = nodes[id].operands[0];
  return std::holds_alternative<op::Repeat>(nodes[id].operation) ||
         std::holds_alternative<op::Gather>(nodes[id].operation);
}

// Whether a product is codes of 8 bits or integers, times scales that several of them share. Moving a power of two
// would change nothing.
bool spells_out_scales(const Step& step) {
  const auto are_shared = [&](int operand) {
    return long_axes(step.operands[operand].computed.extents()).size() < long_axes(step.extents).size() ||
           is_repeated(step.plan.program, step.node.operands[operand]);
  };
  const auto scales = [&](int operand) {
    return holds_codes(step.operand_node(1 - operand).type) && step.operand_facts(operand).bits > 1 &&
           are_shared(operand);
  };
  return scales(0) || scales(1);
}

// With offsets o, the parts of a b add up to (|a| + 2 oa) (|b| + 2 ob). One factor's stored sum meets the other's
// offsets; and where it does not yet, the other factor scales its gap.
std::optional<Parts> parts_of_product(const Step& step) {
  if (!is_float(step.node.type) || !(has_parts(step) || spells_out_scales(step))) return std::nullopt;
  const Parts a = operand_parts(step, 0);
  const Parts b = operand_parts(step, 1);
  Parts result = without_offsets(a.factors * b.factors, step.extents);
  if (result.factors.roundings > kMostRoundings) return std::nullopt;
  const auto scaled = [&](const Grid<Mag>& of_a, const Grid<Mag>& of_b, double cross) {
    if (hull_of(of_a.cells()) == 0 && hull_of(of_b.cells()) == 0) return Grid<Mag>::uniform(step.extents, 0);
    const auto one = [&](const Enclosure& x, const Enclosure& y, Mag p, Mag q) {
      return (p + q).bounded() ? p * magnitude(y) + q * magnitude(x) + p * q * cross : kUnbounded;
    };
    return map_cells(step.extents, one, step.operands[0].computed, step.operands[1].computed, of_a, of_b);
  };
  result.offsets = scaled(a.offsets, b.offsets, 2);
  result.gaps = scaled(a.gaps, b.gaps, 1);
  const auto slack = [&](Mag carried, Mag offset_a, Mag offset_b, Mag gap_a, Mag gap_b) {
    return carried + (b.factors.takes_sums ? through_gap(gap_a, offset_b) : 0) +
           (a.factors.takes_sums ? through_gap(gap_b, offset_a) : 0);
  };
  result.slack = map_cells(step.extents, slack, scaled(a.slack, b.slack, 1), a.offsets, b.offsets, a.gaps, b.gaps);
  return result;
}

}  // namespace

// A value is rounded as its scale meets its multiplier, its code and its offset, and once more when tpcheck decodes it.
// Neither a code, with its multiplier, nor an f16 scale exceeds 2^16; any other scale is within the largest value, or
// `largest_scale`. A subnormal e5m2 code counts as 2^-14, which is less than 2^-29 of its tile's largest. Only
// the fp8 unit sees a subnormal e4m3 code, as 2^-6: less than 2^-14 of that.
Factors factors_of(const Encoding& encoding, Mag largest, Mag largest_scale, const Plan& plan) {
  using Code = ScaledCodes::Code;
  const auto* format = std::get_if<BlockFormat>(&encoding);
  const auto is = [&](Code code) { return !format && std::get<ScaledCodes>(encoding).code == code; };
  const bool splits = format ? has_offsets(group_form(*format)) : is(Code::TwoInt8);
  const Mag of_e4m3 = is(Code::E4M3) && uses_fp8_unit(plan) ? max(largest * 0x1p-14, 0x1p-6 * kLeastNormal) : 0;
  return {.largest = largest,
          .reach = max(0x1p16, max(largest * 3, largest_scale)),
          .hidden = is(Code::E5M2) ? max(largest * 0x1p-29, 0x1p-14 * kLeastNormal) : of_e4m3,
          .quantum = kNoQuantum,
          .roundings = 4,
          .parts = splits ? 2 : 1,
          .is_encoded = true,
          .takes_sums = format && takes_sums(*format, plan)};
}

Factors operator*(const Factors& a, const Factors& b) {
  return {a.largest * b.largest,
          a.reach * b.reach,
          max(a.hidden * max(b.largest, b.hidden), b.hidden * a.largest),
          std::max<int>(a.quantum + b.quantum, kNoQuantum),
          a.roundings + b.roundings + 1,
          a.parts * b.parts,
          a.is_encoded || b.is_encoded,
          a.takes_sums || b.takes_sums};
}

Parts without_offsets(const Factors& factors, const Extents& extents) {
  const Grid<Mag> none = Grid<Mag>::uniform(extents, 0);
  return {factors, none, none, none};
}

Parts collapsed(const Parts& parts) {
  return {parts.factors, tpcheck::collapsed(parts.offsets), tpcheck::collapsed(parts.gaps),
          tpcheck::collapsed(parts.slack)};
}

Parts hull(const Parts& a, const Parts& b) {
  const auto both = [&](Grid<Mag> Parts::*grid) {
    return Grid<Mag>::uniform((a.*grid).extents(), max(hull_of((a.*grid).cells()), hull_of((b.*grid).cells())));
  };
  return {hull(a.factors, b.factors), both(&Parts::offsets), both(&Parts::gaps), both(&Parts::slack)};
}

Parts operand_parts(const Step& step, int operand) {
  const Bound& bound = step.operands[operand];
  if (bound.parts) return *bound.parts;
  const Enclosure all = hull_of(bound.computed.cells());
  const Scalar type = step.operand_node(operand).type;
  const int bits = std::min(format_of(type).precision, step.operand_facts(operand).bits);
  const double least_normal = type == Scalar::E4M3 && uses_fp8_unit(step.plan) ? 0x1p-6 : least_normal_factor(type);
  const bool may_hide = bits <= format_of(Scalar::TF32).precision && all.quantum < exponent_of(least_normal);
  return without_offsets({.largest = magnitude(all),
                          .reach = std::max(magnitude(all), 1.0),
                          .hidden = may_hide ? least_normal : 0,
                          .quantum = std::min<int>(all.quantum, 0)},
                         bound.computed.extents());
}

// The built-in kernels read through views, and compute any other operation as it is written.
std::optional<Parts> parts_of(const Step& step, const Grid<Outcome>& outcomes) {
  using Result = std::optional<Parts>;
  const bool any_kernel = step.plan.any_kernel();
  return std::visit(
      Overloaded{
          [&](const op::Quantize& quantize) -> Result { return quantized_parts(quantize.encoding, outcomes, step); },
          [&](const op::Convert& convert) -> Result {
            const bool keeps_them = any_kernel || convert.rounding == Rounding{};
            return keeps_them && !convert.stored && is_float(step.node.type) ? step.operands[0].parts : std::nullopt;
          },
          [&](const op::Elementwise& elementwise) -> Result {
            return any_kernel && elementwise.function == op::Function::Multiply ? parts_of_product(step) : std::nullopt;
          },
          [&](const op::Gather& gather) -> Result {
            if (!step.operands[0].parts) return std::nullopt;
            return moved(step, 1, [&](const std::vector<Grid<Mag>>& grids) {
              if (grids[0].size() == 1) return Grid<Mag>::uniform(step.extents, grids[0][0]);
              return reference::gather(gather, grids[0], step.operands[1].computed, Mag(), step.extents, step.scope);
            });
          },
          [&]<class Op>(const Op& operation) -> Result {
            if constexpr (reference::Rearrangement<Op>) {
              if (!has_parts(step)) return std::nullopt;
              return moved(step, static_cast<int>(step.operands.size()), [&](const std::vector<Grid<Mag>>& grids) {
                return reference::rearrange(operation, grids, step.extents, step.scope);
              });
            } else {
              return std::nullopt;
            }
          },
      },
      step.node.operation);
}

std::vector<bool> nodes_with_parts(const Program& program) {
  std::vector<bool> may_have;
  for (const Node& node : program.nodes) {
    const bool multiplies = is_function(node, {op::Function::Multiply}) && is_float(node.type);
    // No value is shared across a single code.
    const auto may_be_codes = [&](NodeId operand) {
      const NodeId other = node.operands[node.operands[0] == operand ? 1 : 0];
      return holds_codes(program.nodes[operand].type) &&
             (!program.nodes[operand].shape.empty() || is_repeated(program, other));
    };
    const auto of = [&]<class Op>(const Op& operation) {
      if constexpr (std::same_as<Op, op::Leaf>) return program.tensors[operation.tensor].blocks.has_value();
      const bool keeps =
          multiplies || reference::Rearrangement<Op> || std::same_as<Op, op::Convert> || std::same_as<Op, op::Gather>;
      return std::same_as<Op, op::Quantize> || std::ranges::any_of(node.operands, [&](NodeId operand) {
               return (keeps && may_have[operand]) || (multiplies && may_be_codes(operand));
             });
    };
    may_have.push_back(std::visit(of, node.operation));
  }
  return may_have;
}

}  // namespace tpcheck::rules
