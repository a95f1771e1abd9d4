#include "ptx/instructions/access.h"

#include <fmt/core.h>

#include <algorithm>

#include "ptx/sparse_memory.h"

namespace tpcheck::ptx {
namespace {

std::string tensor_of(const Region* region) {
  const uint64_t window = region != nullptr ? region->address >> kWindowBits : 0;
  return window >= kFirstBufferWindow && window < kFirstVariableWindow ? region->name : "";
}

void describe_read(const Access& access, int lane, uint32_t byte, Origin& origin) {
  const uint8_t state = access.shadow[access.offsets[lane] + byte];
  const char* why = state == kInFlight ? "before the wait for the asynchronous copy that fills it"
                    : state == kCopied ? "which holds an undefined value"
                                       : "which nothing has written";
  origin.tensor = tensor_of(access.region);
  origin.description =
      access.region == nullptr
          ? fmt::format("read of local memory, {}", why)
          : fmt::format("read of byte {} of {}, {}", access.data - access.region->data + access.offsets[lane] + byte,
                        access.region->name, why);
}

}  // namespace

void report_access(const Warp& warp, const Instruction& instruction, const Request& request, int lane, Space space,
                   const Region* region) {
  uint64_t address = (uint64_t{request.high[lane]} << 32 | request.low[lane]) + request.offset;
  const bool windowed = space == Space::Shared || space == Space::Local;
  if (windowed) address = static_cast<int32_t>(address);
  const std::string what = fmt::format("{}-byte {}", request.size, request.writes ? "write" : "read");
  if (region == nullptr && !windowed) {
    const bool null = address + UINT32_MAX < uint64_t{2} * UINT32_MAX;
    warp.fault(instruction, lane, FindingKind::OutOfBounds,
               null ? fmt::format("{} at offset {} from a null pointer", what, static_cast<int64_t>(address))
                    : fmt::format("{} at address {:#x}, which is in no buffer", what, address));
  }
  const auto offset = static_cast<int64_t>(address - (region != nullptr ? region->address : 0));
  const auto size = static_cast<int64_t>(region != nullptr ? region->size : warp.row(kLocalEnd)[lane]);
  const std::string where =
      fmt::format("{} at offset {} of {}", what, offset, region != nullptr ? region->name : "local memory");
  if (offset < 0 || offset + request.size > size) {
    if (region != nullptr && region->sparse) region->sparse->stray_offset = offset;
    warp.fault(instruction, lane, FindingKind::OutOfBounds, fmt::format("{}, which has {} bytes", where, size),
               tensor_of(region));
  }
  if (address % request.alignment != 0) {
    warp.fault(instruction, lane, FindingKind::Misaligned,
               fmt::format("{}, which is not a multiple of {}", where, request.alignment), tensor_of(region));
  }
  warp.fault(instruction, lane, FindingKind::Invalid, where + ", which is read-only", tensor_of(region));
}

void note_touch(Block& block, Region& region, bool writes) {
  if (block.footprint != nullptr) {
    if (writes) throw Conflict();
    block.footprint->note_read(region);
  } else if (writes) {
    block.launch.memory.note_write(region);
  } else {
    block.launch.memory.note_read(region);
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
  access.contiguous = false;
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
                   const uint8_t* shadows) {
  // Origins are a block's own, so global memory forgets them.
  const bool global = access.is_global();
  for_each_lane(access.lanes, [&](int lane) {
    for (uint32_t byte = 0; byte < size; ++byte) {
      const uint8_t state = shadows[lane * size + byte];
      if (state != kDefined && (!access.holds_undefined() || access.shadow == nullptr))
        report_undefined(warp, instruction, lane, state, "is stored to " + access.region->name);
      if (access.shadow != nullptr)
        access.shadow[access.offsets[lane] + byte] = global && state != kDefined ? uint8_t{kCopied} : state;
    }
  });
}

}  // namespace tpcheck::ptx
