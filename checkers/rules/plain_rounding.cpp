#include "checkers/rules/plain_rounding.h"

#include <atomic>

#include "checkers/rules/reading.h"
#include "numeric/vectorized.h"

namespace tpcheck::rules {
namespace {

struct Conversion {
  Scalar type;
  Reading reading;
  bool may_skip;
};

// Beside 1.5 * 2^(52 + e), doubles are 2^e apart, so the sum rounds x to a multiple of that, with ties to even.
double nearest(double x, Scalar type) {
  const double shift = 1.5 * std::bit_cast<double>(static_cast<uint64_t>(spacing_exponent(type, x) + 52 + 1023) << 52);
  return (x + shift) - shift;
}

// Rounding is monotone, so the ends go to the ends. Returns whether every cell was plain.
bool convert_cells(Conversion how, const Enclosure* cells, Enclosure* results, int64_t count) {
  const double highest = format_of(how.type).highest;
  bool is_plain = true;
  for (int64_t i = 0; i < count; ++i) {
    const Enclosure& x = cells[i];
    is_plain &= (x.specials == kNoSpecial) & (x.lo >= -highest) & (x.hi <= highest) & (x.lo <= x.hi);
    double lo = how.reading.narrows ? std::min(x.lo, nearest(x.lo, Scalar::F32)) : x.lo;
    double hi = how.reading.narrows ? std::max(x.hi, nearest(x.hi, Scalar::F32)) : x.hi;
    const bool flushes = how.reading.flushes & (x.quantum < -126) & (std::max(lo, -hi) < kLeastNormal);
    lo = flushes ? std::min(lo, 0.0) : lo;
    hi = flushes ? std::max(hi, 0.0) : hi;
    const int spacing = spacing_exponent(how.type, std::max(std::max(lo, -hi), 0.0));
    const double low = how.may_skip ? std::min(lo, nearest(lo, how.type)) : nearest(lo, how.type);
    const double high = how.may_skip ? std::max(hi, nearest(hi, how.type)) : nearest(hi, how.type);
    const int of_span = how.may_skip ? x.quantum : std::max<int>(x.quantum, spacing);
    const int of_point = low == 0 ? kZeroQuantum : exponent_of(low) - 52 + detail::spare_bits(low);
    const bool is_point = (low == high) & !how.may_skip;
    results[i] = {low, high, static_cast<int16_t>(is_point ? of_point : of_span), kNoSpecial};
  }
  return is_plain;
}

}  // namespace

bool may_round_early(const Plan& plan, const Node& node) {
  const auto& convert = std::get<op::Convert>(node.operation);
  const auto* normalize = std::get_if<op::Normalize>(&plan.program.nodes[node.operands[0]].operation);
  return plan.any_kernel() && !convert.stored && is_float(convert.rounding.type) && normalize != nullptr &&
         normalize->kind == op::Normalize::Kind::Softmax;
}

std::optional<Grid<Enclosure>> rounded_plainly(const Plan& plan, NodeId id, const std::map<NodeId, Bound>& bounds) {
  const Node& node = plan.program.nodes[id];
  const auto* convert = std::get_if<op::Convert>(&node.operation);
  if (convert == nullptr || convert->rounding.mode != Rounding::Mode::Nearest || !is_float(node.type) ||
      node.type == Scalar::F64 || node.type == Scalar::TF32 || may_round_early(plan, node))
    return std::nullopt;
  const Bound& operand = bounds.at(node.operands[0]);
  if (operand.parts && !convert->stored) return std::nullopt;
  const Conversion how = {node.type, reading_of(plan, node, 0, bounds), !convert->stored};
  Grid<Enclosure> results(operand.computed.extents(), operand.computed.shape());
  std::atomic<bool> is_plain = true;
  parallel_for(results.size(), kTaskCells, [&](int64_t begin, int64_t end) {
    if (!vectorized<convert_cells>()(how, &operand.computed[begin], &results[begin], end - begin)) is_plain = false;
  });
  return is_plain ? std::optional(results) : std::nullopt;
}

}  // namespace tpcheck::rules
