#include "ptx/instructions/resolve.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "numeric/vectorized.h"
#include "ptx/sparse_memory.h"

namespace tpcheck::ptx {
namespace {

// Throws the Fault, unless it is waived.
void divert(const Warp& warp, const Instruction& instruction, int lane, FindingKind kind, const std::string& message,
            const Region* region, Access& access) {
  if (!warp.cluster->worker.waives(kind, warp.blamed(instruction, lane)))
    warp.fault(instruction, lane, kind, message, region != nullptr ? region->tensor() : "");
  Region& nowhere = warp.cluster->nowhere;
  if (nowhere.data == nullptr) nowhere = Region("memory that is out of bounds", 0, LocalMemory::kPiece, kNeverWritten);
  nowhere.holds_undefined = true;
  nowhere.forget();
  access = {kZeroRow, &nowhere, nowhere.data, nowhere.shadow.data(), kLaneBit[lane], false, false, false};
}

std::string describe(const Request& request) {
  return fmt::format("{}-byte {}", request.size, request.writes ? "write" : "read");
}

// `region` is the one that the lane's request is meant for, if any.
[[gnu::noinline]] void report_access(const Warp& warp, const Instruction& instruction, const Request& request, int lane,
                                     Space space, const Region* region, Access& access) {
  const auto report = [&](FindingKind kind, const std::string& message) {
    divert(warp, instruction, lane, kind, message, region, access);
  };
  uint64_t address = request.address(lane);
  const bool windowed = space == Space::Shared || space == Space::Local;
  if (windowed) address = static_cast<int32_t>(address);
  if (space == Space::Shared && warp.kernel->module->packs_shared &&
      address >> kRankShift <= warp.cluster->blocks.size())
    address %= 1 << kRankShift;
  const std::string what = describe(request);
  if (region == nullptr && !windowed) {
    const bool null = address + UINT32_MAX < uint64_t{2} * UINT32_MAX;
    return report(FindingKind::OutOfBounds,
                  null ? fmt::format("{} at offset {} from a null pointer", what, static_cast<int64_t>(address))
                       : fmt::format("{} at address {:#x}, which is in no buffer", what, address));
  }
  const auto offset = static_cast<int64_t>(address - (region != nullptr ? region->address : 0));
  const auto size = static_cast<int64_t>(region != nullptr ? region->size : warp.row(kLocalEnd)[lane]);
  const std::string where =
      fmt::format("{} at offset {} of {}", what, offset, region != nullptr ? region->name : "local memory");
  if (offset < 0 || offset > size - request.size) {
    if (region != nullptr && region->sparse) region->sparse->stray_offset = offset;
    return report(FindingKind::OutOfBounds, fmt::format("{}, which has {} bytes", where, size));
  }
  if (address % request.alignment != 0)
    return report(FindingKind::Misaligned, fmt::format("{}, which is not a multiple of {}", where, request.alignment));
  report(FindingKind::Invalid, where + ", which is read-only");
}

[[gnu::noinline]] void check_gaps(const Warp& warp, const Instruction& instruction, const Request& request,
                                  Access& access) {
  const Lanes straying = access.lanes & lanes_where([&](int lane) {
                           return has_lane(access.lanes, lane) &&
                                  std::memchr(access.shadow + access.offsets[lane], kGap, request.size) != nullptr;
                         });
  if (straying == 0) return;
  const int lane = first_lane(straying);
  divert(warp, instruction, lane, FindingKind::OutOfBounds,
         fmt::format("{} at offset {} of {}, which reaches a gap between its elements", describe(request),
                     access.data - access.region->data + access.offsets[lane], access.region->name),
         access.region, access);
}

// The block whose shared memory is at an address that names a rank, or the warp's own if there is no such block.
[[gnu::noinline]] Block& block_named(const Warp& warp, const Instruction& instruction, uint32_t address, int lane) {
  const uint32_t rank = (address >> kRankShift) - 1;
  if (rank >= warp.cluster->blocks.size()) return *warp.block;
  Block& block = warp.cluster->blocks[rank];
  if (block.has_exited() && !warp.cluster->worker.waives(FindingKind::Race, warp.blamed(instruction, lane))) {
    warp.fault(instruction, lane, FindingKind::Race,
               fmt::format("the access at {} to the shared memory of block {} races with that block's exit, which no "
                           "barrier of the cluster delays",
                           to_string(warp.locate(instruction, lane)), triple(block.index)));
  }
  return block;
}

// For a launch's first read of a global region, or its first write.
[[gnu::noinline]] void note_touch(Worker& worker, Region& region, bool writes) {
  if (worker.footprint != nullptr) {
    if (writes) throw Conflict();
    worker.footprint->note_read(region);
  } else if (writes) {
    worker.launch.memory.note_write(region);
  } else {
    worker.launch.memory.note_read(region);
  }
}

// Points an access at `base + offsets` of a sparse region to the pages that hold those bytes.
[[gnu::noinline]] void place_sparsely(const Warp& warp, const Instruction& instruction, const Request& request,
                                      int64_t base, Access& access) {
  SparseMemory& memory = *access.region->sparse;
  if (memory.is_full())
    warp.fault(instruction, first_lane(access.lanes), FindingKind::Unsupported, "a block touches too much memory");
  for_each_lane(access.lanes, [&](int lane) {
    if (request.writes) memory.note_write(base + access.offsets[lane], request.size);
    access.offsets[lane] = memory.place(base + access.offsets[lane]);
  });
  access.data = memory.data();
  access.shadow = memory.shadow();
  access.may_race = false;
}

void resolve_first(Warp& warp, const Instruction& instruction, const Request& request, Lanes lanes, Access& access) {
  const int first = first_lane(lanes);
  const auto offset_low = static_cast<uint32_t>(request.offset);
  const auto low = [&](int lane) { return request.low[lane] + offset_low; };
  const auto high = [&](int lane) {
    return request.high[lane] + static_cast<uint32_t>(request.offset >> 32) + (low(lane) < offset_low ? 1 : 0);
  };
  const uint64_t upper = request.address(first) >> 32 << 32;
  const auto first_high = static_cast<uint32_t>(upper >> 32);
  Space space = request.space;
  const bool is_wide = space != Space::Shared && space != Space::Local;
  if (space == Space::Generic && upper == kSharedWindow << kWindowBits) space = Space::Shared;
  if (space == Space::Generic && upper == kLocalWindow << kWindowBits) space = Space::Local;

  // Offsets are counted from `start` in the low word, which lies `base` bytes into the region.
  Region* region = nullptr;
  uint32_t start = 0;
  if (space == Space::Shared) {
    if (low(first) >> kRankShift != 0 && warp.kernel->module->packs_shared) {
      start = low(first) >> kRankShift << kRankShift;
      region = &block_named(warp, instruction, low(first), first).shared_at(low(first) - start);
      if (start >> kRankShift > warp.cluster->blocks.size()) start = 0;
    } else {
      region = &warp.block->shared_at(low(first));
    }
    start += region->address;
  } else if (space != Space::Local) {
    region = warp.block->launch.memory.find(upper);
    if (region == nullptr) return report_access(warp, instruction, request, first, space, nullptr, access);
  }
  const bool global = space != Space::Shared && space != Space::Local;

  const auto base = global ? static_cast<int64_t>(upper - region->address) : 0;
  const int64_t room =
      static_cast<int64_t>(region != nullptr ? region->size : warp.row(kLocalEnd)[first]) - request.size - base;
  if (base < 0 || room < 0 || (request.writes && region != nullptr && !region->writable))
    return report_access(warp, instruction, request, first, space, region, access);

  const auto last = static_cast<uint32_t>(std::min<int64_t>(room, UINT32_MAX));
  lanes &= ~lanes_where([&](int lane) { return strays(low(lane), request.alignment, start, last); });
  if (is_wide) lanes &= ~lanes_where([&](int lane) { return high(lane) ^ first_high; });
  if (!has_lane(lanes, first)) [[unlikely]]
    return report_access(warp, instruction, request, first, space, region, access);
  access.region = region;
  access.in_step = access.is_open = false;
  access.may_race = region != nullptr && region->writable;
  if (region == nullptr) {
    // Lanes that came through different calls can have stacks of different sizes.
    access.lanes = lanes & lanes_equal(warp.row(kLocalEnd), warp.row(kLocalEnd)[first]);
    assign(access.offsets, make_row([&](int lane) { return LocalMemory::index(low(lane), lane); }));
    access.data = warp.local.data.data();
    access.shadow = warp.local.shadow.data();
    return;
  }
  access.lanes = lanes;
  assign(access.offsets, make_row([&](int lane) { return low(lane) - start; }));
  access.in_step = !region->sparse && access.offsets[first] <= UINT32_MAX - kLanes * request.size &&
                   follow(access.offsets, lanes, access.offsets[first] - first * request.size, request.size);
  access.data = region->data + base;
  access.shadow = region->shadow.empty() ? nullptr : region->shadow.data() + base;
  if (!global) return;
  Worker& worker = warp.cluster->worker;
  if (!(request.writes ? region->written : region->read)) note_touch(worker, *region, request.writes);
  mark_bytes(worker, request, access);
  if (region->sparse) place_sparsely(warp, instruction, request, base, access);
  if (region->has_gaps && request.writes) check_gaps(warp, instruction, request, access);
}

}  // namespace

void resolve_any(Warp& warp, const Instruction& instruction, const Request& request, Lanes lanes, Access& access) {
  vectorized<resolve_first>()(warp, instruction, request, lanes, access);
}

}  // namespace tpcheck::ptx
