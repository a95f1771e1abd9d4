#include "checkers/solver/integers.h"

#include <algorithm>
#include <cmath>

namespace tpcheck::solver {
namespace {

using op::Function;

constexpr int kEveryBit = 1000;
constexpr int kLargestRunQuantum = 128;

bool is_ring_operation(Function function) {
  return function == Function::Add || function == Function::Subtract || function == Function::Multiply ||
         function == Function::Negate;
}

bool stays_whole(const Link& link) {
  const Operation& operation = link.node->operation;
  if (const auto* literal = std::get_if<op::Literal>(&operation)) {
    const Number& number = literal->value;
    return number.lo == number.hi && std::isfinite(number.lo) && number.lo == std::floor(number.lo);
  }
  if (!link.expanded) {
    const Enclosure& range = link.facts.computed;
    return link.exact() && range.specials == kNoSpecial && (link.integral || range.quantum >= 0);
  }
  const auto* elementwise = std::get_if<op::Elementwise>(&operation);
  if (elementwise == nullptr || link.integral) return true;
  const Function function = elementwise->function;
  return is_ring_operation(function) || function == Function::Abs || function == Function::Min ||
         function == Function::Max || function == Function::Where || function == Function::Round ||
         function == Function::Floor || function == Function::Ceil;
}

// Whether the low bits of the result, up to its type's width, depend only on those of the operands.
bool is_modular(const Link& link) {
  if (!link.integral || link.node->type == Scalar::Bool) return false;
  if (const auto* convert = std::get_if<op::Convert>(&link.node->operation)) return !convert->rounding.saturate;
  return is_ring_operation(std::get<op::Elementwise>(link.node->operation).function);
}

}  // namespace

Range whole_range(Scalar type, int quantum) {
  const Format& format = format_of(type);
  if (!format.is_float) return {format.lowest, format.highest};
  const double end = std::min(power_of_two(format.precision + std::min(quantum, kLargestRunQuantum)), format.highest);
  return {-end, end};
}

bool is_all_integers(const Chain& chain) {
  return std::all_of(chain.links().begin(), chain.links().end(),
                     [](const auto& entry) { return stays_whole(entry.second); });
}

std::map<NodeId, Range> exact_ranges(const Chain& chain) {
  std::map<NodeId, Range> ranges;
  const auto require = [&](NodeId id, Scalar type) {
    const Range wanted = whole_range(type);
    Range& range = ranges.emplace(id, wanted).first->second;
    range = {std::max(range.lo, wanted.lo), std::min(range.hi, wanted.hi)};
  };
  // A store that wraps keeps only the low bits, so a wrap above them does no harm, if the stored value itself fits.
  std::map<NodeId, int> bits_read{{chain.root(), kEveryBit}};
  for (auto entry = chain.links().rbegin(); entry != chain.links().rend(); ++entry) {
    const auto& [id, link] = *entry;
    if (!link.expanded) continue;
    const auto* convert = std::get_if<op::Convert>(&link.node->operation);
    const int width = 8 * format_of(link.node->type).bytes;
    const bool may_wrap = is_modular(link) && bits_read[id] <= width;
    const bool cuts = is_modular(link) && convert != nullptr && convert->stored;
    const bool in_f32 = convert != nullptr ? !link.integral : !chain.always_on_integers(link);
    if (!may_wrap) require(id, link.node->type);
    if (in_f32) require(id, Scalar::F32);
    for (const NodeId operand : link.node->operands) {
      if (in_f32) require(operand, Scalar::F32);
      bits_read[operand] = std::max(bits_read[operand], may_wrap ? bits_read[id] : cuts ? width : kEveryBit);
    }
  }
  return ranges;
}

}  // namespace tpcheck::solver
