#pragma once

#include <cstring>

#include "ptx/cluster.h"
#include "ptx/footprint.h"
#include "ptx/instructions/instructions.h"
#include "ptx/lane_words.h"
#include "ptx/races/detector.h"

// Checked accesses to memory, a warp at a time.
namespace tpcheck::ptx {

// The request of an instruction whose first two sources are an address, and whose immediate is added to it.
inline Request request_of(const Warp& warp, const Instruction& instruction, uint32_t size, bool writes) {
  return {warp.row(instruction.source(0)),
          warp.row(instruction.source(1)),
          instruction.immediate,
          instruction.space,
          size,
          size,
          writes};
}

// Emits such an instruction.
inline Instruction& emit_access(Decoder& d, Handler handler, const std::vector<Value>& results, const Address& address,
                                std::vector<Value> sources = {}) {
  sources.insert(sources.begin(), address.base);
  Instruction& instruction = d.emit(handler, results, sources).tracked(Tracking::Own, 0b11);
  instruction.space = address.space;
  instruction.immediate = address.offset;
  instruction.accesses = true;
  instruction.cost = 6;
  return instruction;
}

// For a read whose value is not followed.
inline void check_unfollowed_read(Warp& warp, const Instruction& instruction, const Request& request,
                                  const Access& access) {
  const Spoilt spoilt = access.may_race ? check_read(warp, instruction, request, access) : Spoilt();
  if (spoilt.lanes != 0) report_undefined(warp, instruction, first_lane(spoilt.lanes), spoilt.origin, "is used");
}

// Throws the Fault for a lane whose request is not allowed. `region` is the one that it is meant for, if any. Where
// that is waived, `access` becomes that lane's, to memory that is undefined and that nothing else reads.
void report_access(const Warp& warp, const Instruction& instruction, const Request& request, int lane, Space space,
                   const Region* region, Access& access);
// The same for a write to a gap, if there is one.
void check_gaps(const Warp& warp, const Instruction& instruction, const Request& request, Access& access);

// The block whose shared memory is at an address that names a rank, or the warp's own if there is no such block.
Block& block_named(const Warp& warp, const Instruction& instruction, uint32_t address, int lane);

// For a launch's first read of a global region, or its first write.
void note_touch(Worker& worker, Region& region, bool writes);

// Points an access at `base + offsets` of a sparse region to the pages that hold those bytes.
void place_sparsely(const Warp& warp, const Instruction& instruction, const Request& request, int64_t base,
                    Access& access);

// The access of the first of `lanes`, and of the others that fall in the same region.
inline void resolve(Warp& warp, const Instruction& instruction, const Request& request, Lanes lanes, Access& access) {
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
    if (low(first) >> kRankShift != 0 && warp.kernel->module->packs_shared) [[unlikely]] {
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
  const uint32_t size = request.size;
  const int64_t room =
      static_cast<int64_t>(region != nullptr ? region->size : warp.row(kLocalEnd)[first]) - size - base;
  if (base < 0 || room < 0 || (request.writes && region != nullptr && !region->writable))
    return report_access(warp, instruction, request, first, space, region, access);

  const auto last = static_cast<uint32_t>(std::min<int64_t>(room, UINT32_MAX));
  const uint32_t misalignment = request.alignment - 1;
  assign(access.offsets, make_row([&](int lane) { return low(lane) - start; }));
  const Row& offsets = access.offsets;
  const uint32_t origin = low(first) - first * size;
  const Lanes out_of_step = lanes_where([&](int lane) { return offsets[lane] ^ (origin - start + lane * size); });
  // Lanes that are in step are in bounds if the two ends of the warp would be.
  const uint32_t reach = (kLanes - 1) * size;
  const bool fits =
      (lanes & out_of_step) == 0 && uint64_t{origin - start} + reach <= last && ((origin | size) & misalignment) == 0;
  if (!fits) {
    lanes &= ~lanes_where(
        [&](int lane) { return ((offsets[lane] + start) & misalignment) | (std::max(offsets[lane], last) ^ last); });
  }
  if (is_wide) lanes &= ~lanes_where([&](int lane) { return high(lane) ^ first_high; });
  if (!has_lane(lanes, first)) [[unlikely]]
    return report_access(warp, instruction, request, first, space, region, access);
  access.in_step = (lanes & out_of_step) == 0 && region != nullptr && low(first) - start <= UINT32_MAX - kLanes * size;
  access.is_open = fits && access.in_step &&
                   (lanes == kAllLanes || !global || !region->writable || warp.cluster->worker.footprint == nullptr);
  access.region = region;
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
  access.data = region->data + base;
  access.shadow = region->shadow.empty() ? nullptr : region->shadow.data() + base;
  if (!global) return;
  Worker& worker = warp.cluster->worker;
  if (!(request.writes ? region->written : region->read)) note_touch(worker, *region, request.writes);
  const auto mark_in = [&](ByteMarks& marks) {
    if (access.is_contiguous()) return mark_run(marks, base + access.offsets[0], kLanes * size, request.writes);
    mark(marks, base, access.offsets, lanes, size, request.writes);
  };
  if (worker.footprint != nullptr) {
    access.may_race = region->written;  // Threads stop at the first write to any other.
    if (Footprint::covers(*region)) mark_in(worker.footprint->marks_of(*region));
  } else if (region->trace) [[unlikely]] {
    mark_in(*region->trace);
  } else if (region->sparse) [[unlikely]] {
    place_sparsely(warp, instruction, request, base, access);
  }
  if (region->has_gaps && request.writes) [[unlikely]]
    check_gaps(warp, instruction, request, access);
}

template <typename F>
void for_each_access(Warp& warp, const Instruction& instruction, const Request& request, Lanes lanes, F visit) {
  for (Access access; lanes != 0; lanes &= ~access.lanes) {
    resolve(warp, instruction, request, lanes, access);
    if (access.region != nullptr)
      warp.waiting.note_access(access.data + access.offsets[first_lane(access.lanes)], access.is_global());
    visit(access);
  }
}

// Calls `visit(size, lanes)` for each size but 0.
template <typename F>
void for_each_size(const Row& sizes, Lanes lanes, F visit) {
  for (Lanes rest = lanes & nonzero_lanes(sizes); rest != 0;) {
    const Lanes alike = rest & lanes_equal(sizes, sizes[first_lane(rest)]);
    visit(sizes[first_lane(rest)], alike);
    rest &= ~alike;
  }
}

// Blocks that are 16 threads wide read a tile's rows and columns in halves of a warp: each half reads neighbours, or
// else each reads one place. Returns the step between lanes, which is `size` or 0, if the access is like that.
inline std::optional<uint32_t> step_within_halves(const Access& access, uint32_t size) {
  constexpr int kHalf = kLanes / 2;
  const Row& offsets = access.offsets;
  const uint32_t step = offsets[1] - offsets[0];
  if (access.lanes != kAllLanes || (step != 0 && step != size) || offsets[kHalf - 1] < offsets[0] ||
      offsets[kLanes - 1] < offsets[kHalf])
    return std::nullopt;
  const uint32_t second = offsets[kHalf] - kHalf * step;
  const Lanes differing = lanes_where([&, first = offsets[0], moves = -std::min(step, 1U)](int lane) {
    return offsets[lane] ^ ((lane < kHalf ? first : second) + (lane * size & moves));
  });
  return differing == 0 ? std::optional(step) : std::nullopt;
}

// `Size` bytes for each lane, one after another.
template <uint32_t Size>
struct alignas(64) Packed {
  std::array<uint8_t, Size * kLanes> bytes;

  template <typename T>
  T get(int index) const {
    T value;
    std::memcpy(static_cast<void*>(&value), &bytes[index * sizeof(T)], sizeof(T));
    return value;
  }
  template <typename T>
  void set(int index, T value) {
    std::memcpy(&bytes[index * sizeof(T)], &value, sizeof(T));
  }

  void gather(const Access& access, const uint8_t* from) {
    if (access.is_contiguous()) return copy(bytes.data(), from + access.offsets[0]);
    if (access.is_open) return blend_lanes<Size>(bytes.data(), from + access.origin(Size), access.lanes);
    for_each_lane(access.lanes, [&](int lane) { std::memcpy(&bytes[lane * Size], from + access.offsets[lane], Size); });
  }
  void gather_halves(const Access& access, uint32_t step, const uint8_t* from) {
    for (int first = 0; first < kLanes; first += kLanes / 2) {
      const uint8_t* const place = from + access.offsets[first];
      if (step != 0) {
        std::memcpy(&bytes[first * Size], place, kLanes / 2 * Size);
        continue;
      }
      Word<Size> word = 0;
      std::memcpy(&word, place, Size);
      for (int lane = 0; lane < kLanes / 2; ++lane) set(first + lane, word);
    }
  }
  void scatter(const Access& access, uint8_t* to) const {
    if (access.is_contiguous()) return copy(to + access.offsets[0], bytes.data());
    if (access.is_open) return blend_lanes<Size>(to + access.origin(Size), bytes.data(), access.lanes);
    for_each_lane(access.lanes, [&](int lane) { std::memcpy(to + access.offsets[lane], &bytes[lane * Size], Size); });
  }

 private:
  // In pieces as wide as the loops that read them, which would otherwise wait for the stores.
  static void copy(uint8_t* to, const uint8_t* from) {
    constexpr uint32_t kPiece = std::min(Size * kLanes, 64U);
#pragma GCC unroll 8
    for (uint32_t i = 0; i < Size * kLanes; i += kPiece) std::memcpy(to + i, from + i, kPiece);
  }
};

template <uint32_t Size>
inline constexpr Packed<Size> kAllDefined = {};

bool is_defined(const Access& access, uint32_t size);

// The same, but fast.
template <uint32_t Size>
bool is_defined(const Access& access) {
  if (access.shadow == nullptr) return true;
  uint64_t any = 0;
  const auto include = [&](const uint8_t* bytes, uint32_t count) {
    uint64_t word = 0;
    std::memcpy(&word, bytes, count);
    any |= word;
  };
  if constexpr (Size <= 4) {
    if (access.is_open)
      return (nonzero_lanes(read_lanes<Size>(access.shadow + access.origin(Size))) & access.lanes) == 0;
  }
  if (access.is_contiguous()) {
    const uint8_t* const start = access.shadow + access.offsets[0];
    for (size_t i = 0; i < Size * kLanes / 8; ++i) include(start + 8 * i, 8);
  } else {
    for_each_lane(access.lanes, [&](int lane) {
      include(access.shadow + access.offsets[lane], std::min(Size, 8U));
      if (Size == 16) include(access.shadow + access.offsets[lane] + 8, 8);
    });
  }
  return any == 0;
}

template <uint32_t Size>
void fill_shadow(const Access& access, Shadow state) {
  uint8_t* const shadow = access.shadow;
  if (shadow == nullptr) return;
  if (access.is_contiguous()) return static_cast<void>(std::memset(shadow + access.offsets[0], state, Size * kLanes));
  if (access.is_open && state == kDefined)
    return blend_lanes<Size>(shadow + access.origin(Size), kAllDefined<Size>.bytes.data(), access.lanes);
  for_each_lane(access.lanes, [&](int lane) { std::memset(shadow + access.offsets[lane], state, Size); });
}

inline bool lacks_origin(uint8_t state) { return static_cast<uint8_t>(state - 1) < kFirstOrigin - 1; }

// For an access that is not wholly defined: starts tracking, and returns the origin for the bytes that lack one.
uint8_t note_read(Warp& warp, const Instruction& instruction, const Access& access, uint32_t size);
// Copies the shadows of an access that is not wholly defined, `stride` apart, with `instruction` as their origin.
void read_shadows(Warp& warp, const Instruction& instruction, const Access& access, uint32_t size, uint32_t stride,
                  uint8_t* shadows);
// Stores shadows that are `stride` apart, or reports an undefined one that the region may not hold.
void write_shadows(const Warp& warp, const Instruction& instruction, const Access& access, uint32_t size,
                   uint32_t stride, const uint8_t* shadows);

// The same as Parcel's `read` and `write`, for fewer bytes of global memory than each lane has room for.
void read_start(Warp& warp, const Instruction& instruction, const Request& request, Lanes lanes, uint32_t stride,
                uint8_t* values, uint8_t* shadows);
void write_start(Warp& warp, const Instruction& instruction, const Request& request, Lanes lanes, uint32_t stride,
                 const uint8_t* values, const uint8_t* shadows);

// Each lane's bytes on their way from or to memory.
template <uint32_t Size>
struct Parcel {
  explicit Parcel(const Warp& warp) {
    if (warp.tracking) shadows = {};
  }

  void read(Warp& warp, const Instruction& instruction, const Request& request, Lanes lanes) {
    for_each_access(warp, instruction, request, lanes, [&](const Access& access) {
      const bool was_tracking = warp.tracking;
      const Spoilt spoilt = access.may_race ? check_read(warp, instruction, request, access) : Spoilt();
      const bool defined = gather_values(access);
      if (defined && spoilt.lanes == 0) return;
      if (!was_tracking) shadows = {};
      if (!defined) {
        const uint8_t origin = note_read(warp, instruction, access, Size);
        shadows.gather(access, access.shadow);
        for (uint8_t& state : shadows.bytes) state = lacks_origin(state) ? origin : state;
      }
      for_each_lane(spoilt.lanes, [&](int lane) { std::memset(&shadows.bytes[lane * Size], spoilt.origin, Size); });
    });
  }

  void write(Warp& warp, const Instruction& instruction, const Request& request, Lanes lanes) {
    for_each_access(warp, instruction, request, lanes, [&](const Access& access) {
      const bool was_tracking = warp.tracking;
      const Spoilt spoilt =
          access.may_race ? check_write(warp, instruction, request, access, values.bytes.data(), Size) : Spoilt();
      if (access.is_global()) ++warp.cluster->worker.changes;
      uint8_t any = kDefined;
      if (warp.tracking) {
        if (!was_tracking) shadows = {};
        for (const uint8_t state : shadows.bytes) any |= state;
      }
      if (any == kDefined) {
        fill_shadow<Size>(access, kDefined);
      } else if (access.is_global()) {
        write_shadows(warp, instruction, access, Size, Size, shadows.bytes.data());
      } else {
        shadows.scatter(access, access.shadow);
      }
      values.scatter(access, access.data);
      for_each_lane(spoilt.lanes,
                    [&](int lane) { std::memset(access.shadow + access.offsets[lane], spoilt.origin, Size); });
    });
  }

  // These also take a request for fewer bytes.
  void read_any(Warp& warp, const Instruction& instruction, const Request& request, Lanes lanes) {
    if (request.size == Size) return read(warp, instruction, request, lanes);
    read_start(warp, instruction, request, lanes, Size, values.bytes.data(), shadows.bytes.data());
  }
  void write_any(Warp& warp, const Instruction& instruction, const Request& request, Lanes lanes) {
    if (request.size == Size) return write(warp, instruction, request, lanes);
    write_start(warp, instruction, request, lanes, Size, values.bytes.data(), shadows.bytes.data());
  }

  Packed<Size> values;
  Packed<Size> shadows;  // They count only while the warp is tracking.

 private:
  // Returns whether they are all defined.
  bool gather_values(const Access& access) {
    if constexpr (Size == 2 || Size == 4) {
      if (const auto step = access.in_step ? std::nullopt : step_within_halves(access, Size)) {
        values.gather_halves(access, *step, access.data);
        if (access.shadow == nullptr) return true;
        Packed<Size> states;
        states.gather_halves(access, *step, access.shadow);
        return lanes_where([&](int lane) { return states.template get<Word<Size>>(lane); }) == 0;
      }
    }
    values.gather(access, access.data);
    return is_defined<Size>(access);
  }
};

}  // namespace tpcheck::ptx
