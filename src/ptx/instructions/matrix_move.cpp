#include "numeric/vectorized.h"
#include "ptx/instructions/access.h"

// ldmatrix, stmatrix and movmatrix. A row of registers holds an 8 x 8 matrix of 16-bit elements in row-major order,
// so eight lanes' 16-byte accesses, one after another, are exactly one row of registers.
namespace tpcheck::ptx {
namespace {

using Matrices = Packed<16>;

// Interleaving the two halves rotates the six bits of an element's index by one, and a transposition rotates them by
// three.
Row transposed(const Row& matrix) {
  const auto interleaved = [](const Row& row) {
    const auto element = [&](int i) {
      uint16_t value = 0;
      std::memcpy(&value, reinterpret_cast<const char*>(&row) + 2 * i, 2);
      return uint32_t{value};
    };
    return make_row([&](int lane) { return element(lane) | element(kLanes + lane) << 16; });
  };
  return interleaved(interleaved(interleaved(matrix)));
}

// An instruction's variant is 1 if it transposes.
Row oriented(const Instruction& instruction, const Row& matrix) {
  if (instruction.variant != 0) return transposed(matrix);
  return make_row([&](int lane) { return matrix[lane]; });
}

Lanes addressing_lanes(size_t matrices) { return kAllLanes >> (kLanes - 8 * matrices); }

void require_addresses(const Warp& warp, const Instruction& instruction, Lanes lanes) {
  if (warp.tracking) require_defined(warp, instruction, instruction.source(0), lanes, "is used as an address");
}

// All the warps of a warpgroup read the same B.
template <bool ForWarpgroup, bool IsB = false>
void load_matrices(Warp& warp, const Instruction& instruction) {
  Parcel<16> parcel(warp);
  Request request = request_of(warp, instruction, 16, false);
  if (ForWarpgroup) {
    request.agent = warp.block->agent_of_warpgroup(warp);
    request.through_async_proxy = true;
    request.is_duplicate = IsB && warp.index % kWarpgroupWarps != 0;
  }
  require_addresses(warp, instruction, addressing_lanes(instruction.results));
  parcel.read(warp, instruction, request, addressing_lanes(instruction.results));
  for (int i = 0; i < instruction.results; ++i) {
    const auto matrix = [&](const Matrices& packed) {
      return oriented(instruction, make_row([&](int lane) { return packed.get<uint32_t>(i * kLanes + lane); }));
    };
    warp.write(instruction.result(i), matrix(parcel.values));
    if (warp.tracking) warp.write_shadow(instruction.result(i), matrix(parcel.shadows));
  }
}

void store_matrices(Warp& warp, const Instruction& instruction) {
  Parcel<16> parcel(warp);
  const auto count = static_cast<int>(instruction.sources() - 2);
  require_addresses(warp, instruction, addressing_lanes(count));
  for (int i = 0; i < count; ++i) {
    parcel.values.set(i, oriented(instruction, warp.row(instruction.source(2 + i))));
    if (warp.tracking) parcel.shadows.set(i, oriented(instruction, warp.shadow(instruction.source(2 + i))));
  }
  parcel.write(warp, instruction, request_of(warp, instruction, 16, true), addressing_lanes(count));
}

void move_matrix(Warp& warp, const Instruction& instruction) {
  warp.write(instruction.result(0), transposed(warp.row(instruction.source(0))));
  if (warp.tracking) warp.write_shadow(instruction.result(0), transposed(warp.shadow(instruction.source(0))));
}

void take_common(Decoder& d) { d.require(d.take("sync") && d.take("aligned") && d.take("m8n8") && d.take("b16")); }

void finish(Instruction& instruction, bool transposes) {
  instruction.tracked(Tracking::Own).flow = Flow::Aligned;
  instruction.variant = transposes;
  instruction.cost = 12;
}

void decode_load_or_store(Decoder& d) {
  take_common(d);
  const size_t count = size_t{1} << d.take_one({"x1", "x2", "x4"});
  const bool transposes = d.take("trans");
  const Space space = d.take_space();
  d.expect_operands(2);
  if (d.opcode() == "ldmatrix") {
    emit_access(d, vectorized<load_matrices<false>>(), d.results(0, kB32, count), d.address(1, space));
  } else {
    emit_access(d, vectorized<store_matrices>(), {}, d.address(0, space), d.sources(1, kB32, count));
  }
  finish(d.last(), transposes);
}

void decode_movmatrix(Decoder& d) {
  take_common(d);
  d.require(d.take("trans"));
  d.expect_operands(2);
  d.emit(vectorized<move_matrix>(), {d.result(0, kB32)}, {d.source(1, kB32)}).tracked(Tracking::Own).flow =
      Flow::Aligned;
}

}  // namespace

void emit_operand_load(Decoder& d, const std::vector<Value>& results, const Value& address, bool transposes,
                       bool is_b) {
  const Address shared = {{address.low, d.constant(0).low, 64}, 0, Space::Shared};
  finish(emit_access(d, is_b ? vectorized<load_matrices<true, true>>() : vectorized<load_matrices<true>>(), results,
                     shared),
         transposes);
}

Opcodes matrix_move_opcodes() {
  return {{"ldmatrix", decode_load_or_store}, {"stmatrix", decode_load_or_store}, {"movmatrix", decode_movmatrix}};
}

}  // namespace tpcheck::ptx
