#include "ptx/instructions/bulk_transfer.h"

#include <fmt/core.h>

#include "numeric/vectorized.h"

namespace tpcheck::ptx {
namespace {

using Stream = Knowledge::Stream;

void read_pieces(Parcel<kPieceBytes>& parcel, Warp& warp, const Instruction& instruction, const Request& request,
                 Lanes lanes) {
  parcel.read_any(warp, instruction, request, lanes);
}

void write_pieces(Parcel<kPieceBytes>& parcel, Warp& warp, const Instruction& instruction, const Request& request,
                  Lanes lanes) {
  parcel.write_any(warp, instruction, request, lanes);
}

}  // namespace

int64_t BulkForm::packed() const {
  int64_t bits = 0;
  static_assert(sizeof(BulkForm) <= sizeof bits && std::is_trivially_copyable_v<BulkForm>);
  std::memcpy(&bits, this, sizeof(BulkForm));
  return bits;
}

BulkForm BulkForm::of(const Instruction& instruction) {
  BulkForm form;
  std::memcpy(static_cast<void*>(&form), &instruction.immediate, sizeof form);
  return form;
}

BulkTransfer::BulkTransfer(Warp& warp, const Instruction& instruction, int lane, uint32_t barrier, uint32_t blocks)
    : form(BulkForm::of(instruction)), warp_(warp), instruction_(instruction) {
  warp.issuer = lane;
  if (form.to_global) {
    source_agent_ = warp.knowledge.agent_of(Stream::BulkSources);
    destinations_.push_back({.agent = warp.knowledge.agent_of(Stream::BulkDestinations)});
    return;
  }
  const auto add = [&](uint32_t block, uint32_t address) {
    Mbarrier& found = mbarrier_at(warp, instruction, address, lane);
    destinations_.push_back({block, &found, warp.cluster->time.numbered(found.agent)});
    if (destinations_.size() == 1 || block >> kRankShift == warp.block->rank + 1)
      source_agent_ = destinations_.back().agent;
  };
  if (!form.multicasts) {
    add(0, barrier);
    return;
  }
  for_each_lane(blocks & 0xffff, [&](int rank) { add((rank + 1) << kRankShift, in_block(barrier, rank)); });
}

void BulkTransfer::flush() {
  const Lanes lanes = kAllLanes >> (kLanes - pieces_.count);
  bytes_ += pieces_.count * kPieceBytes;
  warp_.cluster->tally.work += instruction_.cost;
  pieces_.count = 0;
  Parcel<kPieceBytes> parcel(warp_);
  Request source = {pieces_.source_low,
                    pieces_.source_high,
                    0,
                    form.from_global ? Space::Global : Space::Shared,
                    kPieceBytes,
                    kPieceBytes,
                    false,
                    source_agent_,
                    true};
  const Lanes whole = lanes_equal(pieces_.sizes, kPieceBytes);
  for (int i = 0; (lanes & ~whole) != 0 && i < 2 * kLanes; ++i) parcel.values.set(i, filler);
  for_each_size(pieces_.sizes, lanes, [&](uint32_t size, Lanes alike) {
    source.size = size;
    vectorized<read_pieces>()(parcel, warp_, instruction_, source, alike);
    for_each_lane(conversion != nullptr ? alike : 0, [&](int lane) {
      for (uint32_t word = 4 * lane; word < 4 * lane + size / 4; ++word)
        parcel.values.set(word, conversion(parcel.values.get<uint32_t>(word)));
    });
  });
  for (const Destination& destination : destinations_) {
    const Row low = make_row([&](int lane) {
      const uint32_t address = pieces_.destination_low[lane];
      return destination.block == 0 ? address : destination.block | address % (1 << kRankShift);
    });
    Request request = {
        low,  pieces_.destination_high, 0,   form.to_global ? Space::Global : Space::Shared, kPieceBytes, kPieceBytes,
        true, destination.agent,        true};
    if (!form.to_global) {
      deliver(parcel, request, lanes);
      continue;
    }
    for_each_size(pieces_.sizes, lanes, [&](uint32_t size, Lanes alike) {
      request.size = size;
      deliver(parcel, request, alike);
    });
  }
}

void BulkTransfer::deliver(Parcel<kPieceBytes>& parcel, Request request, Lanes lanes) {
  if (form.reduction) {
    const bool was_tracking = warp_.tracking;
    Parcel<kPieceBytes> old(warp_);
    request.writes = false;
    vectorized<read_pieces>()(old, warp_, instruction_, request, lanes);
    request.writes = true;
    if (!was_tracking) parcel.shadows = {};
    const Type& type = kTypes[form.type];
    for_each_lane(lanes, [&](int lane) {
      for (uint32_t at = lane * kPieceBytes; at < lane * kPieceBytes + request.size; at += type.bytes()) {
        uint64_t held = 0;
        uint64_t operand = 0;
        std::memcpy(&held, &old.values.bytes[at], type.bytes());
        std::memcpy(&operand, &parcel.values.bytes[at], type.bytes());
        const uint64_t value = atomic_update(*form.reduction, type, form.to_global, held, operand);
        std::memcpy(&parcel.values.bytes[at], &value, type.bytes());
        for (uint32_t byte = at; warp_.tracking && byte < at + type.bytes(); ++byte)
          parcel.shadows.bytes[byte] = std::max(parcel.shadows.bytes[byte], old.shadows.bytes[byte]);
      }
    });
  }
  vectorized<write_pieces>()(parcel, warp_, instruction_, request, lanes);
}

void BulkTransfer::finish() {
  if (pieces_.count != 0) flush();
  for (const Destination& destination : destinations_) {
    if (destination.barrier != nullptr) complete_bytes(warp_, *destination.barrier, bytes_);
  }
}

BulkForm take_bulk_form(Decoder& d) {
  BulkForm form;
  const bool reduces = d.take("reduce");
  form.to_global = d.take_one({"global", "shared::cta", "shared::cluster"}) == 0;
  form.from_global = d.take_one({"global", "shared::cta"}) == 0;
  d.require(!(form.to_global && form.from_global) &&
            d.take(form.to_global ? "bulk_group" : "mbarrier::complete_tx::bytes"));
  form.multicasts = d.take("multicast::cluster");
  if (reduces) {
    form.reduction = take_atomic_operation(d);
    d.require(form.reduction < AtomicOperation::Exchange && !form.from_global);
  }
  return form;
}

std::vector<Value> completion_operands(Decoder& d, const BulkForm& form, size_t first) {
  d.expect_operands(first + !form.to_global + form.multicasts + d.take("L2::cache_hint"));
  return {form.to_global ? d.constant(0) : whole_address(d, d.address(first, Space::Shared)).low_word(),
          form.multicasts ? d.source(first + 1, kB16) : d.constant(0)};
}

void emit_bulk(Decoder& d, Handler handler, const BulkForm& form, const std::vector<Value>& sources) {
  Instruction& instruction = d.emit(handler, {}, sources).tracked(Tracking::Own, UINT8_MAX);
  instruction.accesses = true;
  instruction.immediate = form.packed();
  instruction.cost = 20;  // For each 32 pieces.
  if (!form.reduction) return;
  instruction.strength = Strength::Grid;
  instruction.chooses(Choice::AtomicOrder);
}

}  // namespace tpcheck::ptx
