#include "kernels/cuda/builtin/coded_lines.h"

#include <algorithm>

#include "core/overloaded.h"
#include "kernels/cuda/builtin/quantize.h"

namespace tpcheck::cuda {

// A claim's subject is no view: it is decoded into a buffer.
std::optional<Encoding> encoding_of_lines(const Program& program, NodeId id, int axis) {
  const Node& node = program.nodes[id];
  const auto rank = [](const Node& of) { return static_cast<int>(of.shape.size()); };
  const bool is_last = axis == rank(node) - 1;
  using Result = std::optional<Encoding>;
  const auto is_subject = [&](const Claim& claim) { return program.tensors[claim.tensor].node == id; };
  const auto of_operand = [&](bool keeps_lines, int from) -> Result {
    return keeps_lines && std::ranges::none_of(program.claims, is_subject)
               ? encoding_of_lines(program, node.operands[0], from)
               : std::nullopt;
  };
  return std::visit(Overloaded{
                        [&](const op::Leaf& leaf) -> Result {
                          const std::optional<BlockFormat>& format = program.tensors[leaf.tensor].blocks;
                          return is_last && format && device_decodes(*format) ? Result(format) : Result();
                        },
                        [&](const op::Quantize& quantize) { return is_last ? Result(quantize.encoding) : Result(); },
                        [&](const op::Transpose& transpose) { return of_operand(true, transpose.axes[axis]); },
                        [&](const op::Slice& slice) { return of_operand(slice.axis != axis, axis); },
                        [&](const op::Repeat& repeat) { return of_operand(repeat.axis != axis, axis); },
                        [&](const op::Gather& gather) {
                          const int from = axis - rank(node) + rank(program.nodes[node.operands[0]]);
                          return of_operand(from > gather.axis, from);
                        },
                        [&](const op::Reshape&) {
                          const Node& source = program.nodes[node.operands[0]];
                          return of_operand(
                              is_last && rank(source) > 0 && source.shape.back().text() == node.shape.back().text(),
                              rank(source) - 1);
                        },
                        [](const auto&) { return Result(); },
                    },
                    node.operation);
}

}  // namespace tpcheck::cuda
