#include "ptx/instructions/access.h"

#include <fmt/core.h>

#include <algorithm>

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

}  // namespace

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
