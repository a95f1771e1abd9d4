#include "ptx/instructions/lanewise.h"
#include "ptx/instructions/mbarrier.h"

// The shared memory of other blocks of a cluster: its addresses, and st.async and red.async.
namespace tpcheck::ptx {
namespace {

Value own_rank(Decoder& d) {
  return special_register(d, {.kind = Operand::Kind::Name, .name = "%cluster_ctarank"}).low_word();
}

// A block's own addresses name no rank, so that they equal those of its variables.
void decode_mapa(Decoder& d) {
  d.take_space();
  const Type type = d.take_type();
  d.expect_operands(3);
  const Value address = d.source(1, type);
  const Value result = d.result(0, type);
  const Value mapped =
      compute(d, {address.low_word(), d.source(2, kB32), own_rank(d)}, [](uint32_t from, uint32_t rank, uint32_t own) {
        return rank == own ? from % (1 << kRankShift) : in_block(from, rank);
      });
  if (result.high) d.assign(result.high_word(), copy_of(d, address.high_word()));
  d.assign(result.low_word(), copy_of(d, mapped));
}

void decode_getctarank(Decoder& d) {
  d.take_space();
  const Type type = d.take_type();
  d.expect_operands(2);
  const Value result = d.result(0, kB32);
  d.assign(result, compute(d, {d.source(1, type).low_word(), own_rank(d)}, [](uint32_t address, uint32_t own) {
             return address >> kRankShift == 0 ? own : (address >> kRankShift) - 1;
           }));
}

// Its immediate is the bytes of each lane.
void complete_store(Warp& warp, const Instruction& instruction) {
  for (Lanes rest = warp.active; rest != 0; rest &= rest - 1) {
    const int lane = first_lane(rest);
    complete_bytes(warp, mbarrier_at(warp, instruction, warp.row(instruction.source(0))[lane], lane),
                   instruction.immediate);
  }
}

}  // namespace

void emit_completion(Decoder& d, size_t operand, uint32_t bytes) {
  const Value barrier = whole_address(d, d.address(operand, Space::Shared)).low_word();
  Instruction& instruction = d.emit(complete_store, {}, {barrier}).tracked(Tracking::Own, 0b1);
  instruction.accesses = true;
  instruction.immediate = bytes;
  instruction.cost = 60;
}

Opcodes remote_opcodes() { return {{"mapa", decode_mapa}, {"getctarank", decode_getctarank}}; }

}  // namespace tpcheck::ptx
