#pragma once

#include "ptx/cluster.h"
#include "ptx/footprint.h"
#include "ptx/request.h"

// Finds the memory that a request means, and checks its bounds and alignment.
namespace tpcheck::ptx {

// The access of the first of `lanes`, and of the others that fall in the same region. Throws the Fault if that lane's
// request is not allowed. Where that is waived, it accesses memory that is undefined and that nothing else reads.
void resolve_any(Warp& warp, const Instruction& instruction, const Request& request, Lanes lanes, Access& access);

// Not zero if `address` is misaligned, or lies more than `last` past `start`.
inline uint32_t strays(uint32_t address, uint32_t alignment, uint32_t start, uint32_t last) {
  return (address & (alignment - 1)) | (std::max(address - start, last) ^ last);
}

// Whether each of `lanes` lies `size` bytes a lane past `origin`, modulo 2^32.
inline bool follow(const Row& offsets, Lanes lanes, uint32_t origin, uint32_t size) {
  return !any_lane(lanes, [&](int lane) { return offsets[lane] ^ (origin + lane * size); });
}

// Marks the bytes of a global access, for a trace or for threads that speculate, which also change `may_race` and
// `is_open`.
inline void mark_bytes(Worker& worker, const Request& request, Access& access) {
  Region& region = *access.region;
  ByteMarks* marks = region.trace ? &*region.trace : nullptr;
  if (worker.footprint != nullptr) {
    access.may_race = region.written;  // Threads stop at the first write to any other.
    access.is_open &= access.lanes == kAllLanes || !region.writable;
    marks = Footprint::covers(region) ? &worker.footprint->marks_of(region) : nullptr;
  }
  if (marks == nullptr) return;
  const int64_t base = access.data - region.data;
  if (access.is_contiguous()) return mark_run(*marks, base + access.offsets[0], kLanes * request.size, request.writes);
  mark(*marks, base, access.offsets, access.lanes, request.size, request.writes);
}

// Most requests are allowed for all of `lanes`, and fall in one of the block's own shared variables, or in the first
// 2 GiB of a plain buffer that the launch has used so before. For any other it returns false, and marks nothing.
inline bool resolve_usual(Warp& warp, const Request& request, Lanes lanes, Access& access) {
  if (request.space == Space::Local) return false;
  const int first = first_lane(lanes);
  const uint64_t address = request.address(first);
  const bool is_wide = request.space != Space::Shared;
  const bool global =
      is_wide && (request.space != Space::Generic || address >> 32 != kSharedWindow << (kWindowBits - 32));
  Region* const region = global ? warp.block->launch.memory.find(address) : &warp.block->shared_at(address);
  if (global &&
      (region == nullptr || region->sparse || !(request.writes ? region->written && !region->has_gaps : region->read)))
    return false;
  const uint32_t size = request.size;
  const uint64_t distance = (global ? address : static_cast<uint32_t>(address)) - region->address;
  const int64_t room = std::min<int64_t>(static_cast<int64_t>(region->size) - size, INT32_MAX);
  if (room < 0 || distance > static_cast<uint64_t>(room)) return false;

  // Let two addresses have one high word, and low words below 2^31. They are less than 2^31 apart, so if one's offset
  // is in bounds, and the other's is modulo 2^32, then that is its true offset.
  if (is_wide && any_lane(lanes, [&, high = request.high[first]](int lane) {
        return (request.high[lane] ^ high) | request.low[lane] >> 31;
      }))
    return false;
  const auto last = static_cast<uint32_t>(room);
  const auto start = static_cast<uint32_t>(region->address);
  Row& offsets = access.offsets;
  assign(offsets, make_row([&, shift = static_cast<uint32_t>(request.offset) - start](int lane) {
           return request.low[lane] + shift;
         }));
  const uint32_t origin = static_cast<uint32_t>(distance) - first * size;
  access.in_step = follow(offsets, lanes, origin, size);
  // Lanes that are in step are in bounds if the two ends of the warp would be.
  access.is_open = access.in_step && uint64_t{origin} + uint64_t{kLanes - 1} * size <= last &&
                   (((origin + start) | size) & (request.alignment - 1)) == 0;
  if (!access.is_open &&
      any_lane(lanes, [&](int lane) { return strays(offsets[lane] + start, request.alignment, start, last); }))
    return false;

  access.region = region;
  access.data = region->data;
  access.shadow = region->shadow.empty() ? nullptr : region->shadow.data();
  access.lanes = lanes;
  access.may_race = region->writable;
  if (global) mark_bytes(warp.cluster->worker, request, access);
  return true;
}

template <typename F>
void for_each_access(Warp& warp, const Instruction& instruction, const Request& request, Lanes lanes, F visit) {
  for (Access access; lanes != 0; lanes &= ~access.lanes) {
    if (!resolve_usual(warp, request, lanes, access)) [[unlikely]]
      resolve_any(warp, instruction, request, lanes, access);
    if (warp.waiting.has_polled() && access.region != nullptr) [[unlikely]]
      warp.waiting.note_access(access.data + access.offsets[first_lane(access.lanes)], access.is_global());
    visit(access);
  }
}

}  // namespace tpcheck::ptx
