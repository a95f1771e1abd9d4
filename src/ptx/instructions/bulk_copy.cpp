#include <fmt/core.h>

#include "ptx/instructions/bulk_transfer.h"

// cp.async.bulk and cp.reduce.async.bulk of plain bytes, and their groups.
namespace tpcheck::ptx {
namespace {

using Stream = Knowledge::Stream;

// Its sources are the destination, the source, the size, the barrier and the mask of blocks.
void copy_in_bulk(Warp& warp, const Instruction& instruction) {
  for (Lanes rest = warp.active; rest != 0; rest &= rest - 1) {
    const int lane = first_lane(rest);
    const auto word = [&](size_t i) { return warp.row(instruction.source(i))[lane]; };
    const uint32_t size = word(4);
    if (size % kPieceBytes != 0)
      warp.fault(instruction, lane, FindingKind::Misaligned,
                 fmt::format("a bulk copy of {} bytes, which is not a multiple of 16", size));
    BulkTransfer transfer(warp, instruction, lane, word(5), word(6));
    for (uint32_t offset = 0; offset < size; offset += kPieceBytes)
      transfer.move(warp.wide(instruction, 2, lane) + offset, warp.wide(instruction, 0, lane) + offset);
    transfer.finish();
  }
}

}  // namespace

void decode_bulk_copy(Decoder& d) {
  if (d.take("commit_group")) {
    d.expect_operands(0);
    emit_commit(d, Stream::BulkSources);
    return emit_commit(d, Stream::BulkDestinations);
  }
  if (d.take("wait_group")) {
    const bool only_reads = d.take("read");
    d.expect_operands(1);
    emit_wait(d, Stream::BulkSources, d.number(0));
    if (!only_reads) emit_wait(d, Stream::BulkDestinations, d.number(0));
    return;
  }
  if (d.take("prefetch"))
    return d.ignore({"tensor", "1d", "2d", "3d", "4d", "5d", "L2", "global", "tile", "L2::cache_hint"});
  if (d.take("tensor")) return decode_tensor_copy(d);

  BulkForm form = take_bulk_form(d);
  if (form.reduction) {
    d.take("noftz");
    form.type = std::ranges::find(kTypes, d.take_type()) - kTypes.begin();
    d.require(kTypes[form.type].bits >= 16);
  }
  const std::vector<Value> completion = completion_operands(d, form, 3);
  const auto address = [&](size_t i, bool global) {
    return whole_address(d, d.address(i, global ? Space::Global : Space::Shared));
  };
  emit_bulk(
      d, copy_in_bulk, form,
      {address(0, form.to_global), address(1, form.from_global), d.source(2, kB32), completion[0], completion[1]});
}

}  // namespace tpcheck::ptx
