#include "ptx/instructions/tensor_map_access.h"

#include "ptx/instructions/access.h"

// tensormap.replace and tensormap.cp_fenceproxy, with which a kernel makes maps of its own.
namespace tpcheck::ptx {
namespace {

constexpr uint32_t kPiece = 16;
constexpr Lanes kPieces = (1 << sizeof(TensorMap) / kPiece) - 1;
constexpr uint32_t kAlignment = 64;

enum class Field : uint8_t { Address, Rank, Box, Size, Stride, Step, Element, Interleave, Swizzle, Fill };

template <typename F>
void with_pieces(Warp& warp, const Instruction& instruction, uint64_t address, Space space, bool writes, F use) {
  if (address % kAlignment != 0)
    warp.fault(instruction, 0, FindingKind::Misaligned, "a tensor map must be at a multiple of 64 bytes");
  const Row low = make_row([&](int lane) { return address + lane * kPiece; });
  const Row high = make_row([&](int lane) { return (address + lane * kPiece) >> 32; });
  use(Request{low, high, 0, space, kPiece, kPiece, writes});
}

void write_tensor_map(Warp& warp, const Instruction& instruction, uint64_t address, Space space, const TensorMap& map) {
  Parcel<kPiece> parcel(warp);
  parcel.values.set(0, map);
  with_pieces(warp, instruction, address, space, true,
              [&](const Request& request) { parcel.write(warp, instruction, request, kPieces); });
}

// Its sources are the address and the new value. Its variant is the field, and its immediate the axis.
void replace(Warp& warp, const Instruction& instruction) {
  for (Lanes rest = warp.active; rest != 0; rest &= rest - 1) {
    warp.issuer = first_lane(rest);
    const uint64_t address = warp.wide(instruction, 0, *warp.issuer);
    const uint64_t value = warp.wide(instruction, 2, *warp.issuer);
    const size_t axis = instruction.immediate;
    TensorMap map = read_tensor_map(warp, instruction, address, instruction.space);
    switch (static_cast<Field>(instruction.variant)) {
      case Field::Address: map.address = value; break;
      case Field::Rank: map.last_axis = value; break;
      case Field::Box: map.box[axis] = value; break;
      case Field::Size: map.sizes[axis] = value; break;
      case Field::Stride: map.strides[axis] = value; break;
      case Field::Step: map.steps[axis] = value; break;
      case Field::Element: map.element = static_cast<TensorMap::Element>(value); break;
      case Field::Interleave: map.interleave = value; break;
      case Field::Swizzle: map.swizzle = static_cast<TensorMap::Swizzle>(value); break;
      case Field::Fill: map.fills_with_nan = value != 0; break;
    }
    write_tensor_map(warp, instruction, address, instruction.space, map);
  }
  warp.issuer.reset();
}

// Its sources are the address in global memory, and the one in shared memory.
void publish(Warp& warp, const Instruction& instruction) {
  warp.issuer = 0;
  const TensorMap map = read_tensor_map(warp, instruction, warp.wide(instruction, 2, 0), Space::Shared);
  write_tensor_map(warp, instruction, warp.wide(instruction, 0, 0), Space::Global, map);
  warp.issuer.reset();
}

Instruction& emit(Decoder& d, Handler handler, const std::vector<Value>& sources) {
  Instruction& instruction = d.emit(handler, {}, sources).tracked(Tracking::Own, 0b1111);
  instruction.accesses = true;
  instruction.cost = 20;
  return instruction;
}

void decode_replace(Decoder& d) {
  d.require(d.take("tile") && d.take("b1024"));
  const auto field =
      static_cast<Field>(d.take_one({"global_address", "rank", "box_dim", "global_dim", "global_stride",
                                     "element_stride", "elemtype", "interleave_layout", "swizzle_mode", "fill_mode"}));
  const Space space = d.take_space();
  const Type type = d.take_type();
  const bool has_axis = field >= Field::Box && field <= Field::Step;
  d.expect_operands(has_axis ? 3 : 2);
  const int64_t axis = has_axis ? d.number(1) : 0;
  if (axis < 0 || axis >= TensorMap::kMaxRank - (field == Field::Stride ? 1 : 0))
    d.malformed("a tensor map has no such axis");
  const Address address = d.address(0, space);
  const Value value = d.source(d.operands() - 1, type);
  Instruction& instruction =
      emit(d, replace, {whole_address(d, address), {value.low, value.high ? value.high : d.constant(0).low, 64}});
  instruction.space = address.space;
  instruction.variant = static_cast<uint8_t>(field);
  instruction.immediate = axis;
}

void decode_tensormap(Decoder& d) {
  if (d.take_one({"replace", "cp_fenceproxy"}) == 0) return decode_replace(d);
  d.ignore(
      {"global", "shared::cta", "tensormap::generic", "release", "cta", "cluster", "gpu", "sys", "sync", "aligned"});
  d.expect_operands(3);
  emit(d, publish, {whole_address(d, d.address(0, Space::Global)), whole_address(d, d.address(1, Space::Shared))})
      .flow = Flow::Aligned;
}

}  // namespace

TensorMap read_tensor_map(Warp& warp, const Instruction& instruction, uint64_t address, Space space) {
  Parcel<kPiece> parcel(warp);
  with_pieces(warp, instruction, address, space, false,
              [&](const Request& request) { parcel.read(warp, instruction, request, kPieces); });
  if (warp.tracking) {
    const uint8_t state =
        *std::max_element(parcel.shadows.bytes.begin(), parcel.shadows.bytes.begin() + sizeof(TensorMap));
    if (state != kDefined) report_undefined(warp, instruction, 0, state, "is used as a tensor map");
  }
  return parcel.values.get<TensorMap>(0);
}

Opcodes tensor_map_opcodes() { return {{"tensormap", decode_tensormap}}; }

}  // namespace tpcheck::ptx
