#include <fmt/core.h>

#include "numeric/vectorized.h"
#include "ptx/instructions/access.h"

// cp.async. The bytes are copied at once, but read as undefined until the thread that copies them has waited.
namespace tpcheck::ptx {
namespace {

constexpr size_t kMaxPendingCopies = 1 << 16;  // For a warp. Shared memory has room for far fewer distinct ones.

// Its sources are the two addresses and how many bytes to read; the rest are zeros. Its immediate holds the offsets of
// both addresses, the destination's in the low word.
template <uint32_t Size>
void copy(Warp& warp, const Instruction& instruction) {
  const Row& sizes = warp.row(instruction.source(4));
  Packed<Size> values;
  std::vector<uint8_t> shadows;
  const Lanes partial = warp.active & ~lanes_equal(sizes, Size);
  if (partial != 0) values = {};
  for (Lanes rest = warp.active & nonzero_lanes(sizes); rest != 0;) {
    const uint32_t size = sizes[first_lane(rest)];
    if (size > Size)
      warp.fault(instruction, first_lane(rest), FindingKind::Invalid,
                 "the source size is greater than the size of the copy");
    const Lanes lanes = rest & lanes_equal(sizes, size);
    rest &= ~lanes;
    const Request source = {warp.row(instruction.source(2)),
                            warp.row(instruction.source(3)),
                            instruction.immediate >> 32,
                            Space::Global,
                            size,
                            Size,
                            false};
    for_each_access(warp, instruction, source, lanes, [&](const Access& access) {
      if (size == Size) {
        values.gather(access, access.data);
      } else {
        for_each_lane(access.lanes, [&](int lane) {
          std::memcpy(&values.bytes[lane * Size], access.data + access.offsets[lane], size);
        });
      }
      if (size == Size ? is_defined<Size>(access) : is_defined(access, size)) return;
      shadows.resize(Size * kLanes);
      read_shadows(warp, instruction, access, size, Size, shadows.data());
    });
  }
  Request destination = request_of(warp, instruction, Size, true);
  destination.offset = static_cast<int32_t>(instruction.immediate);
  for_each_access(warp, instruction, destination, warp.active, [&](const Access& access) {
    values.scatter(access, access.data);
    fill_shadow<Size>(access, kInFlight);
    AsyncCopy& pending = warp.copies.emplace_back(
        AsyncCopy{.region = access.region, .lanes = access.lanes, .size = Size, .shadow = shadows});
    assign(pending.offsets, access.offsets);
    assign(pending.group, warp.committed_groups);
  });
  if (warp.copies.size() > kMaxPendingCopies)
    warp.fault(instruction, first_lane(warp.active), FindingKind::Unsupported,
               "too many asynchronous copies without a wait");
}

void commit(Warp& warp, const Instruction& /*instruction*/) {
  assign(warp.committed_groups, make_row([&](int lane) { return warp.committed_groups[lane] + 1; }), warp.active);
}

// Completes the copies of all but the latest `immediate` groups.
void wait(Warp& warp, const Instruction& instruction) {
  const auto allowed = static_cast<uint32_t>(instruction.immediate);
  for (AsyncCopy& pending : warp.copies) {
    const Lanes due = pending.lanes & warp.active & lanes_where([&](int lane) {
                        return warp.committed_groups[lane] - pending.group[lane] > allowed;
                      });
    pending.lanes &= ~due;
    uint8_t* const shadow = pending.region->shadow.data();
    if (!pending.shadow.empty()) {
      for_each_lane(due, [&](int lane) {
        std::memcpy(shadow + pending.offsets[lane], &pending.shadow[lane * pending.size], pending.size);
      });
    } else if (pending.size == 16) {  // The usual size, for which a constant is much faster.
      for_each_lane(due, [&](int lane) { std::memset(shadow + pending.offsets[lane], kDefined, 16); });
    } else {
      for_each_lane(due, [&](int lane) { std::memset(shadow + pending.offsets[lane], kDefined, pending.size); });
    }
  }
  std::erase_if(warp.copies, [](const AsyncCopy& pending) { return pending.lanes == 0; });
}

uint32_t constant_operand(Decoder& d, size_t i) {
  if (d.operand(i).kind != Operand::Kind::Integer)
    d.malformed(fmt::format("operand {} of cp.async must be a number", i + 1));
  return d.operand(i).bits;
}

void decode_copy(Decoder& d) {
  d.require(d.has("ca") || d.has("cg"));
  take_access_hints(d);
  d.require(d.take_any({"shared", "shared::cta"}) && d.take("global"));
  const bool has_policy = d.take("L2::cache_hint");
  const bool limited = d.operands() > 3U + has_policy;
  d.expect_operands(3 + limited + has_policy);
  const uint32_t size = constant_operand(d, 2);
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
  d.require(d.take("async"));
  const std::optional<int> step = d.take_any({"commit_group", "wait_all", "wait_group"});
  if (!step) return decode_copy(d);
  const bool counted = *step == 2;
  d.expect_operands(counted ? 1 : 0);
  if (!counted) d.emit(vectorized<commit>(), {}, {});
  if (*step != 0) d.emit(vectorized<wait>(), {}, {}).immediate = counted ? constant_operand(d, 0) : 0;
}

}  // namespace

Opcodes async_copy_opcodes() { return {{"cp", decode_cp}}; }

}  // namespace tpcheck::ptx
