#include <fmt/core.h>

#include "ptx/instructions/bulk_transfer.h"
#include "ptx/instructions/rounding.h"
#include "ptx/instructions/swizzle.h"
#include "ptx/instructions/tensor_map_access.h"
#include "ptx/tensor_map_limits.h"

// cp.async.bulk.tensor and cp.reduce.async.bulk.tensor, in tiled mode. A box lies in shared memory row after row.
namespace tpcheck::ptx {
namespace {

using Element = TensorMap::Element;

constexpr uint32_t kSharedAlignment = 128;

uint32_t rounded_to_tf32(uint32_t bits) {
  return std::isnan(single_of(bits)) ? 0x7fffe000 : (bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffU;
}

void describe_elements(const TensorMap& map, BulkTransfer& transfer) {
  transfer.form.type = &type_of(map.element) - kTypes.data();
  if (!transfer.form.from_global) return;
  if (map.fills_with_nan) transfer.filler = 0x7ff77ff77ff77ff7;
  if (map.element == Element::Tf32 || map.element == Element::Tf32Ftz) transfer.conversion = rounded_to_tf32;
}

using Corner = std::array<int64_t, TensorMap::kMaxRank>;

void move_box(const TensorMap& map, const Corner& corner, uint32_t shared, BulkTransfer& transfer) {
  const int64_t bytes = type_of(map.element).bytes();
  const uint32_t span = span_of(map.swizzle);
  const uint32_t row_bytes = map.box[0] * bytes;
  Corner at = {};
  for (int carried = 0; carried <= map.last_axis; shared += std::max(row_bytes, span)) {
    uint64_t row = map.address;
    int64_t end = map.sizes[0] * bytes;
    for (int axis = 1; axis <= map.last_axis; ++axis) {
      const int64_t index = corner[axis] + at[axis];
      if (index < 0 || index >= map.sizes[axis]) end = 0;
      row += index * map.strides[axis - 1];
    }
    for (uint32_t piece = 0; piece < row_bytes; piece += kPieceBytes) {
      const int64_t offset = corner[0] * bytes + piece;
      const uint32_t size = offset < 0 ? 0 : std::clamp<int64_t>(end - offset, 0, kPieceBytes);
      const uint32_t place = swizzled(shared + piece, span);
      if (transfer.form.from_global) {
        transfer.move(row + offset, place, size);
      } else {
        transfer.move(place, row + offset, size);
      }
    }
    for (carried = 1; carried <= map.last_axis && (at[carried] += map.steps[carried]) >= map.box[carried]; ++carried)
      at[carried] = 0;
  }
}

// Its sources are the map, the address in shared memory, the barrier, the mask of blocks, and the coordinates.
void copy(Warp& warp, const Instruction& instruction) {
  constexpr size_t kFirstCoordinate = 5;
  const auto rank = static_cast<int>(instruction.sources() - kFirstCoordinate);
  for (Lanes rest = warp.active; rest != 0; rest &= rest - 1) {
    const int lane = first_lane(rest);
    const auto word = [&](size_t i) { return warp.row(instruction.source(i))[lane]; };
    const auto fault = [&](FindingKind kind, const std::string& message) {
      warp.fault(instruction, lane, kind, message);
    };
    BulkTransfer transfer(warp, instruction, lane, word(3), word(4));
    const TensorMap map = read_tensor_map(warp, instruction, warp.wide(instruction, 0, lane), Space::Generic);
    if (map.last_axis + 1 != rank)
      fault(FindingKind::Invalid, fmt::format("the tensor map has {} axes, and the copy {}", map.last_axis + 1, rank));
    // Nothing checks a map that a kernel has made, until it is used.
    if (const std::string cause = fault_of(map); !cause.empty())
      fault(FindingKind::Invalid, "the tensor map is not valid: " + cause);
    if (map.interleave != 0 || map.steps[0] != 1)
      fault(FindingKind::Unsupported, "interleaved tensor maps, and steps along a row, are not supported");
    Corner corner = {};
    for (int axis = 0; axis < rank; ++axis) {
      require_defined(warp, instruction, instruction.source(kFirstCoordinate + axis), kLaneBit[lane],
                      "is used as an address");
      corner[axis] = static_cast<int32_t>(word(kFirstCoordinate + axis));
      if (corner[axis] < 0 && transfer.form.to_global)
        fault(FindingKind::Invalid, "a tensor copy to global memory starts at a negative coordinate");
    }
    if (corner[0] * type_of(map.element).bytes() % kPieceBytes != 0)
      fault(FindingKind::Misaligned,
            fmt::format("a tensor copy starts at element {} of its rows, which is not at a multiple of 16 bytes",
                        corner[0]));
    if (word(2) % kSharedAlignment != 0)
      fault(FindingKind::Misaligned, "a tensor copy's place in shared memory is not at a multiple of 128 bytes");
    describe_elements(map, transfer);
    move_box(map, corner, word(2), transfer);
    transfer.finish();
  }
}

}  // namespace

void decode_tensor_copy(Decoder& d) {
  const size_t rank = 1 + d.take_one({"1d", "2d", "3d", "4d", "5d"});
  d.ignore({"tile", "cta_group::1"});
  const BulkForm form = take_bulk_form(d);
  d.require(form.from_global || form.to_global);
  const std::vector<Value> completion = completion_operands(d, form, 2);
  const Operand& tensor = d.operand(form.to_global ? 0 : 1);
  if (tensor.kind != Operand::Kind::Address || tensor.items.size() != 2 || tensor.items[1].items.size() != rank)
    d.malformed(fmt::format("a tensor copy takes a map and {} coordinates in brackets", rank));
  std::vector<Value> sources = {whole_address(d, d.address(tensor.items[0], Space::Generic)),
                                whole_address(d, d.address(form.to_global ? 1 : 0, Space::Shared)).low_word(),
                                completion[0], completion[1]};
  for (const Operand& coordinate : tensor.items[1].items) sources.push_back(d.source(coordinate, kB32));
  emit_bulk(d, copy, form, sources);
}

}  // namespace tpcheck::ptx
