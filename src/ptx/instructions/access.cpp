#include "ptx/instructions/access.h"

#include <fmt/core.h>

#include <algorithm>

#include "ptx/sparse_memory.h"

namespace tpcheck::ptx {
namespace {

void describe_read(const Access& access, int lane, uint32_t byte, Origin& origin) {
  const uint8_t state = access.shadow[access.offsets[lane] + byte];
  const char* why = state == kGap      ? "which lies in a gap between its elements"
                    : state == kCopied ? "which holds an undefined value"
                                       : "which nothing has written";
  if (access.region != nullptr) origin.tensor = access.region->tensor();
  if (state == kNeverWritten && access.may_race) origin.unwritten = access.region;
  origin.description =
      access.region == nullptr
          ? fmt::format("read of local memory, {}", why)
          : fmt::format("read of byte {} of {}, {}", access.data - access.region->data + access.offsets[lane] + byte,
                        access.region->name, why);
}

// Throws the Fault, unless it is waived.
void divert(const Warp& warp, const Instruction& instruction, int lane, FindingKind kind, const std::string& message,
            const Region* region, Access& access) {
  if (!warp.cluster->worker.waives(kind, warp.blamed(instruction, lane)))
    warp.fault(instruction, lane, kind, message, region != nullptr ? region->tensor() : "");
  Region& nowhere = warp.cluster->nowhere;
  nowhere.forget();
  access = {kZeroRow, &nowhere, nowhere.data, nowhere.shadow.data(), kLaneBit[lane], false, false, false};
}

std::string describe(const Request& request) {
  return fmt::format("{}-byte {}", request.size, request.writes ? "write" : "read");
}

}  // namespace

void report_access(const Warp& warp, const Instruction& instruction, const Request& request, int lane, Space space,
                   const Region* region, Access& access) {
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

void check_gaps(const Warp& warp, const Instruction& instruction, const Request& request, Access& access) {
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

Block& block_named(const Warp& warp, const Instruction& instruction, uint32_t address, int lane) {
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

void note_touch(Worker& worker, Region& region, bool writes) {
  if (worker.footprint != nullptr) {
    if (writes) throw Conflict();
    worker.footprint->note_read(region);
  } else if (writes) {
    worker.launch.memory.note_write(region);
  } else {
    worker.launch.memory.note_read(region);
  }
}

void place_sparsely(const Warp& warp, const Instruction& instruction, const Request& request, int64_t base,
                    Access& access) {
  SparseMemory& memory = *access.region->sparse;
  if (memory.is_full())
    warp.fault(instruction, first_lane(access.lanes), FindingKind::Unsupported, "a block touches too much memory");
  for_each_lane(access.lanes, [&](int lane) {
    if (request.writes) memory.note_write(base + access.offsets[lane], request.size);
    access.offsets[lane] = memory.place(base + access.offsets[lane]);
  });
  access.data = memory.data();
  access.shadow = memory.shadow();
  access.in_step = access.is_open = access.may_race = false;
}

bool is_defined(const Access& access, uint32_t size) {
  uint8_t any = kDefined;
  for_each_lane(access.shadow != nullptr ? access.lanes : 0, [&](int lane) {
    for (uint32_t byte = 0; byte < size; ++byte) any |= access.shadow[access.offsets[lane] + byte];
  });
  return any == kDefined;
}

uint8_t note_read(Warp& warp, const Instruction& instruction, const Access& access, uint32_t size) {
  for (Lanes rest = access.lanes; rest != 0; rest &= rest - 1) {
    const int lane = first_lane(rest);
    const uint8_t* const shadow = access.shadow + access.offsets[lane];
    const uint32_t byte = std::find_if(shadow, shadow + size, lacks_origin) - shadow;
    if (byte < size)
      return note_origin(warp, instruction, lane, [&](Origin& origin) { describe_read(access, lane, byte, origin); });
  }
  start_tracking(warp);
  return kCopied;
}

void read_shadows(Warp& warp, const Instruction& instruction, const Access& access, uint32_t size, uint32_t stride,
                  uint8_t* shadows) {
  const uint8_t origin = note_read(warp, instruction, access, size);
  for_each_lane(access.lanes, [&](int lane) {
    const uint8_t* const shadow = access.shadow + access.offsets[lane];
    std::replace_copy_if(shadow, shadow + size, shadows + lane * stride, lacks_origin, origin);
  });
}

void write_shadows(const Warp& warp, const Instruction& instruction, const Access& access, uint32_t size,
                   uint32_t stride, const uint8_t* shadows) {
  // Origins are a cluster's own, so global memory forgets them.
  const bool global = access.is_global();
  for_each_lane(access.lanes, [&](int lane) {
    for (uint32_t byte = 0; byte < size; ++byte) {
      uint8_t state = shadows[lane * stride + byte];
      const bool is_spoilt = global && state >= kFirstOrigin && warp.cluster->origins[state - kFirstOrigin].race;
      if (state != kDefined && (!access.holds_undefined() || access.shadow == nullptr || is_spoilt)) {
        report_undefined(warp, instruction, lane, state, "is stored to ", access.region->name);
        state = kDefined;
      }
      if (access.shadow != nullptr)
        access.shadow[access.offsets[lane] + byte] = global && state != kDefined ? uint8_t{kCopied} : state;
    }
  });
}

void read_start(Warp& warp, const Instruction& instruction, const Request& request, Lanes lanes, uint32_t stride,
                uint8_t* values, uint8_t* shadows) {
  for_each_access(warp, instruction, request, lanes, [&](const Access& access) {
    check_unfollowed_read(warp, instruction, request, access);
    for_each_lane(access.lanes, [&](int lane) {
      std::memcpy(values + lane * stride, access.data + access.offsets[lane], request.size);
    });
    if (is_defined(access, request.size)) return;
    if (!warp.tracking) std::fill_n(shadows, stride * kLanes, kDefined);
    read_shadows(warp, instruction, access, request.size, stride, shadows);
  });
}

void write_start(Warp& warp, const Instruction& instruction, const Request& request, Lanes lanes, uint32_t stride,
                 const uint8_t* values, const uint8_t* shadows) {
  for_each_access(warp, instruction, request, lanes, [&](const Access& access) {
    if (access.may_race) check_write(warp, instruction, request, access, values, stride);
    if (access.is_global()) ++warp.cluster->worker.changes;
    write_shadows(warp, instruction, access, request.size, stride,
                  warp.tracking ? shadows : kAllDefined<LocalMemory::kPiece>.bytes.data());
    for_each_lane(access.lanes, [&](int lane) {
      std::memcpy(access.data + access.offsets[lane], values + lane * stride, request.size);
    });
  });
}

}  // namespace tpcheck::ptx
