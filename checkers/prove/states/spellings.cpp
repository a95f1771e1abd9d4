#include "checkers/prove/states/spellings.h"

#include <fmt/format.h>

#include "core/overloaded.h"

namespace tpcheck {
namespace {

// What decides a node's ideal, beside its shape and operands. Empty where that is not spelled out here.
std::string signature_of(const Node& node) {
  return std::visit(
      Overloaded{
          [](const op::Literal& literal) { return literal.value.ratio; },
          [](const op::DimValue& value) { return std::to_string(value.dim); },
          [](const op::Elementwise& elementwise) { return std::to_string(static_cast<int>(elementwise.function)); },
          [](const op::Reduce& reduce) { return fmt::format("{} {}", static_cast<int>(reduce.kind), reduce.axis); },
          [](const op::Normalize& norm) {
            return norm.eps.ratio.empty() ? "" : fmt::format("{} {}", static_cast<int>(norm.kind), norm.eps.ratio);
          },
          [](const op::Slice& slice) { return fmt::format("{} {} {}", slice.axis, slice.start.text(), slice.step); },
          [](const op::Transpose& transpose) { return fmt::format("[{}]", fmt::join(transpose.axes, " ")); },
          [](const op::Reshape&) { return std::string("-"); },
          [](const op::Matmul&) { return std::string("-"); },
          [](const auto&) { return std::string(); },
      },
      node.operation);
}

}  // namespace

std::map<NodeId, NodeId> first_spellings(const Program& program, const std::vector<NodeId>& order) {
  std::map<NodeId, NodeId> firsts;
  std::map<std::string, NodeId> seen;
  for (const NodeId id : order) {
    const Node& node = program.nodes[id];
    const std::string signature = signature_of(node);
    std::string key = fmt::format("{};{};{}", node.operation.index(), signature, to_string(node.shape));
    for (const NodeId operand : node.operands) key += fmt::format(";{}", firsts.at(before_rounding(program, operand)));
    firsts[id] = signature.empty() ? id : seen.emplace(key, id).first->second;
  }
  return firsts;
}

}  // namespace tpcheck
