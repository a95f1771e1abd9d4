#include "kernels/cuda/builtin/sum_order.h"

#include "kernels/cuda/builtin/coded_lines.h"
#include "kernels/cuda/builtin/convert.h"
#include "kernels/cuda/builtin/fusions.h"
#include "kernels/cuda/builtin/kernel_choice.h"
#include "kernels/cuda/builtin/quantize.h"
#include "kernels/cuda/builtin/row_view.h"
#include "kernels/cuda/device/encoded_arguments.h"
#include "kernels/cuda/device/sheet_arguments.h"

namespace tpcheck::cuda {
namespace {

using Join = SumOrder::Join;
using Lane = SumOrder::Lane;

SumOrder of_team(const Teamwork& work, int64_t length) { return {length, work.pairwise ? length : work.team}; }

SumOrder of_scan(const Teamwork& work, int64_t length) {
  if (work.team == 1 && !work.pairwise) return {length};
  const int64_t chunk = std::min(work.team, kWarp);
  return {length, count_parts(length, chunk), chunk, Lane::Scan, work.pairwise ? Join::Neighbours : Join::InTurn};
}

SumOrder of_sheet_rows(int64_t length) { return {length, kWarp, kGroup, Lane::InTurn, Join::Sheet}; }

SumOrder of_plain_rows(int64_t length) { return {length, int64_t{kGroup} * matvec_team(length, kGroup)}; }

// A thread takes whole spans, and keeps a sum for each place in a group.
SumOrder of_decoded_rows(int64_t length) {
  return {.length = count_parts(length, kSpan) * kSpan,
          .lanes = int64_t{kGroup} * matvec_team(length, kSpan),
          .run = kSpan / kGroup,
          .weave = kGroup};
}

SumOrder of_product(const Product& product) {
  const int64_t k = product.k;
  switch (product_kernel(product)) {
    case ProductKernel::Rows: return of_plain_rows(k);
    case ProductKernel::TensorCores:
      return {.length = k, .lane = Lane::TensorCores, .factors = tensor_core_types(product).value().first};
    case ProductKernel::Outer:
    case ProductKernel::Tiles: return {k};
    case ProductKernel::MatrixByVector: return of_sheet_rows(k);
    case ProductKernel::VectorByMatrix: return {k, kBlockThreads / kWarp, kSheetRows, Lane::InTurn, Join::InTurn};
    case ProductKernel::TilesInParts: return {k, count_parts(k, kFmaDepth), kFmaDepth, Lane::InTurn, Join::InTurn};
    case ProductKernel::Teams: return of_team(teamwork(product.accumulation, k, product.n), k);
  }
  TPCHECK_UNREACHABLE();
}

// Where one operand is encoded. A matvec reads the side with more rows in place if it can, and else the other.
SumOrder of_coded_product(const Product& product, const Encoding& encoding) {
  const auto& [accumulation, a, b, m, n, k] = product;
  const ProductOperand& plain = a.has_codes ? b : a;
  if (!prefers_rows(product) || !is_matvec(m, n) || !plain.in_rows) return of_product(product);
  const bool reads_blocks = std::holds_alternative<BlockFormat>(encoding) && holds(Scalar::F32, plain.type);
  const bool reads_plain = has_whole_float_groups(plain.type, k);
  if (reads_blocks && (!reads_plain || (m > n) == a.has_codes)) return of_decoded_rows(k);
  return reads_plain ? of_plain_rows(k) : of_product(product);
}

// Whether `shorter` is `longer` without its last terms. Lanes that each get one run can be any more in number.
bool covers(const SumOrder& longer, const SumOrder& shorter) {
  const bool deals_alike =
      shorter.lanes == longer.lanes || (shorter.lanes < longer.lanes && shorter.length <= shorter.lanes * shorter.run);
  return shorter.length <= longer.length && deals_alike && shorter.run == longer.run && shorter.lane == longer.lane &&
         shorter.join == longer.join && shorter.weave == longer.weave;
}

void include(std::vector<SumOrder>& orders, const SumOrder& order) {
  if (std::ranges::any_of(orders, [&](const SumOrder& known) { return covers(known, order); })) return;
  std::erase_if(orders, [&](const SumOrder& known) { return covers(order, known); });
  orders.push_back(order);
}

Extent extent_of(const Formula& length, const SizeBox& box) {
  const Extent extent = length.extent(box);
  return {std::max<int64_t>(extent.lo, 1), extent.hi};
}

std::vector<SumOrder> orders_of(const op::Reduce& reduce, const Node& operand, const SizeBox& box) {
  const int rank = static_cast<int>(operand.shape.size());
  // No choice tells a warp's worth of sums side by side from more.
  Extent side_by_side = {1, 1};
  for (int axis = reduce.axis + 1; axis < rank; ++axis) {
    const Extent more = extent_of(operand.shape[axis], box);
    side_by_side = {std::min<int64_t>(side_by_side.lo * more.lo, kWarp),
                    std::min<int64_t>(side_by_side.hi * more.hi, kWarp)};
  }
  const bool has_rows = rank >= 2 && reduce.axis == rank - 1;
  const Extent rows = has_rows ? extent_of(operand.shape[rank - 2], box) : Extent{};
  const auto of_lines = reduce.kind == op::Reduce::Kind::CumulativeSum ? of_scan : of_team;
  std::vector<SumOrder> orders;
  for (const int64_t length : telling_sizes(extent_of(operand.shape[reduce.axis], box))) {
    for (const auto end : {&Extent::lo, &Extent::hi}) {
      include(orders, sums_by_sheets(reduce, operand.type, rows.*end, length)
                          ? of_sheet_rows(length)
                          : of_lines(teamwork(reduce.accumulation, length, side_by_side.*end), length));
    }
  }
  return orders;
}

// Whether the result may be a RowView of the first operand.
bool may_keep_rows(const Operation& operation) {
  return std::holds_alternative<op::Transpose>(operation) || std::holds_alternative<op::Reshape>(operation) ||
         std::holds_alternative<op::Slice>(operation) || std::holds_alternative<op::Repeat>(operation) ||
         std::holds_alternative<op::Gather>(operation);
}

// Whether the node may be read as codes and scales.
bool may_have_codes(const Program& program, NodeId id) {
  const Node& node = program.nodes[id];
  if (const auto* leaf = std::get_if<op::Leaf>(&node.operation))
    return program.tensors[leaf->tensor].blocks && device_decodes(*program.tensors[leaf->tensor].blocks);
  return std::holds_alternative<op::Quantize>(node.operation) ||
         (may_keep_rows(node.operation) && may_have_codes(program, node.operands[0]));
}

// A plain view swaps the last two axes of a buffer, or picks its matrices, any number of times.
ProductOperand plain_operand(const Program& program, NodeId id, bool is_first) {
  ProductOperand operand = {program.nodes[id].type};
  bool swapped = false;
  if (may_keep_rows(program.nodes[id].operation)) {
    for (const std::vector<bool> is_view = views_for_products(program); is_view[id];
         id = program.nodes[id].operands[0]) {
      const bool gathers = std::holds_alternative<op::Gather>(program.nodes[id].operation);
      operand.is_view = true;
      operand.is_gathered |= gathers;
      swapped ^= !gathers;
    }
  }
  operand.in_rows = is_first != swapped;
  return operand;
}

std::vector<SumOrder> orders_of(const op::Matmul& matmul, const Program& program, const Node& node,
                                const SizeBox& box) {
  std::optional<Encoding> encoding;
  std::array<ProductOperand, 2> operands;
  for (const int side : {0, 1}) {
    const NodeId id = node.operands[side];
    operands[side] = plain_operand(program, id, side == 0);
    if (!may_have_codes(program, id)) continue;
    if (encoding) return {};
    encoding = encoding_of_lines(program, id, static_cast<int>(program.nodes[id].shape.size()) - 1 - side);
    if (!encoding) return {};
    // Codes are always read through a view, though nothing rearranges them.
    operands[side] = {.is_view = true, .in_rows = true, .has_codes = true};
  }
  auto& [a, b] = operands;
  const std::vector<int64_t> rows = telling_sizes(extent_of(node.shape.end()[-2], box));
  const std::vector<int64_t> depths = telling_sizes(extent_of(program.nodes[node.operands[0]].shape.back(), box));
  std::vector<SumOrder> orders;
  for (const int64_t n : telling_sizes(extent_of(node.shape.back(), box))) {
    if (!b.is_view) b.in_rows = n == 1;
    for (const int64_t m : rows) {
      for (const int64_t k : depths) {
        const Product product = {matmul.accumulation, a, b, m, n, k};
        include(orders, encoding ? of_coded_product(product, *encoding) : of_product(product));
      }
    }
  }
  return orders;
}

}  // namespace

std::vector<SumOrder> row_orders(const op::Accumulation& accumulation, Extent length) {
  std::vector<SumOrder> orders;
  for (const int64_t size : telling_sizes(length)) include(orders, of_team(teamwork(accumulation, size, 1), size));
  return orders;
}

std::vector<SumOrder> sum_orders(const Program& program, NodeId id, const SizeBox& box) {
  const Node& node = program.nodes[id];
  if (is_fused(program, id)) return {};
  if (const auto* matmul = std::get_if<op::Matmul>(&node.operation)) return orders_of(*matmul, program, node, box);
  return orders_of(std::get<op::Reduce>(node.operation), program.nodes[node.operands[0]], box);
}

// recurrent.cu deals its terms as the sheets do, though not always from the first.
std::optional<int64_t> fused_depth(const Program& program, NodeId node, int64_t length) {
  if (!is_fused(program, node)) return std::nullopt;
  return of_sheet_rows(count_parts(length, kSheetColumns) * kSheetColumns).depth();
}

}  // namespace tpcheck::cuda
