#include <fmt/core.h>

#include "numeric/vectorized.h"
#include "ptx/instructions/access.h"

// cp.async. The bytes are copied at once, by an agent that other accesses follow only after a wait.
namespace tpcheck::ptx {
namespace {

// Its sources are the two addresses and how many bytes to read; the rest are zeros. Its immediate holds the offsets of
// both addresses, the destination's in the low word.
template <uint32_t Size>
void copy(Warp& warp, const Instruction& instruction) {
  const Agent agent = warp.knowledge.agent_of(Knowledge::Stream::Copies);
  const Row& sizes = warp.row(instruction.source(4));
  Parcel<Size> parcel(warp);
  if ((warp.active & ~lanes_equal(sizes, Size)) != 0) parcel.values = {};
  for_each_size(sizes, warp.active, [&](uint32_t size, Lanes lanes) {
    if (size > Size)
      warp.fault(instruction, first_lane(lanes), FindingKind::Invalid,
                 "the source size is greater than the size of the copy");

    const Request source = {warp.row(instruction.source(2)),
                            warp.row(instruction.source(3)),
                            instruction.immediate >> 32,
                            Space::Global,
                            size,
                            Size,
                            false,
                            agent};
    parcel.read_any(warp, instruction, source, lanes);
  });
  Request destination = request_of(warp, instruction, Size, true);
  destination.offset = static_cast<int32_t>(instruction.immediate);
  destination.agent = agent;
  parcel.write(warp, instruction, destination, warp.active);
}

void decode_copy(Decoder& d) {
  d.require(d.has("ca") || d.has("cg"));
  take_access_hints(d);
  d.require(d.take_any({"shared", "shared::cta"}) && d.take("global"));
  const bool has_policy = d.take("L2::cache_hint");
  const bool limited = d.operands() > 3U + has_policy;
  d.expect_operands(3 + limited + has_policy);
  const int64_t size = d.number(2);
  if (size != 4 && size != 8 && size != 16) d.malformed("cp.async copies 4, 8 or 16 bytes");
  Value source_size = d.constant(size);
  if (limited) {
    const Variable* variable = d.operand(3).is_literal() ? nullptr : d.find_variable(d.operand(3).name);
    const bool is_predicate = variable != nullptr && variable->type == kPred;  // It says to ignore the source.
    source_size = is_predicate ? select(d, d.source(3, kPred), d.constant(0), source_size) : d.source(3, kB32);
  }
  Address to = d.address(0, Space::Shared);
  const Address from = d.address(1, Space::Global);
  d.require(from.offset == static_cast<int32_t>(from.offset));
  to.offset = from.offset << 32 | static_cast<uint32_t>(to.offset);
  const Handler handler = size == 4   ? vectorized<copy<4>>()
                          : size == 8 ? vectorized<copy<8>>()
                                      : vectorized<copy<16>>();
  emit_access(d, handler, {}, to, {from.base, source_size}).tracked(Tracking::Own, 0b11111).cost = 20;
}

void decode_cp(Decoder& d) {
  d.require(d.take("async") && (d.has("bulk") || !d.has("reduce")));
  if (d.take("bulk")) return decode_bulk_copy(d);
  if (d.take("mbarrier")) return decode_arrival_of_copies(d);
  const std::optional<int> step = d.take_any({"commit_group", "wait_all", "wait_group"});
  if (!step) return decode_copy(d);
  const bool counted = *step == 2;
  d.expect_operands(counted ? 1 : 0);
  if (!counted) emit_commit(d, Knowledge::Stream::Copies);
  if (*step != 0) emit_wait(d, Knowledge::Stream::Copies, counted ? d.number(0) : 0);
}

}  // namespace

void emit_commit(Decoder& d, Knowledge::Stream stream) {
  const Handler commit = [](Warp& warp, const Instruction& instruction) {
    warp.knowledge.commit(static_cast<Knowledge::Stream>(instruction.variant));
  };
  d.emit(commit, {}, {}).variant = static_cast<uint8_t>(stream);
}

void emit_wait(Decoder& d, Knowledge::Stream stream, int64_t remaining) {
  const Handler wait = [](Warp& warp, const Instruction& instruction) {
    warp.knowledge.wait(static_cast<Knowledge::Stream>(instruction.variant), instruction.immediate);
  };
  d.emit(wait, {}, {}).variant = static_cast<uint8_t>(stream);
  d.last().immediate = remaining;
}

Opcodes async_copy_opcodes() { return {{"cp", decode_cp}}; }

}  // namespace tpcheck::ptx
