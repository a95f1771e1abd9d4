#pragma once

#include <cstring>

#include "numeric/vectorized.h"
#include "ptx/instructions/instructions.h"
#include "ptx/instructions/resolve.h"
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
  const bool differs = any_lane(kAllLanes, [&, first = offsets[0], moves = -std::min(step, 1U)](int lane) {
    return offsets[lane] ^ ((lane < kHalf ? first : second) + (lane * size & moves));
  });
  return differs ? std::nullopt : std::optional(step);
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
    if (access.is_open) {
      const Row states = read_lanes<Size>(access.shadow + access.origin(Size));
      return !any_lane(access.lanes, [&](int lane) { return states[lane]; });
    }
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

  // The usual case is kept short. The functions that it calls get copies of the request, whose constants then stay so.
  void read(Warp& warp, const Instruction& instruction, const Request& request, Lanes lanes) {
    Access access;
    if (!is_untroubled(warp, lanes) || !resolve_usual(warp, request, lanes, access) || !gather_values(access))
      return vectorized<read_with_shadows>()(*this, warp, instruction, request.copy(), lanes);
    if (!access.may_race) return;
    const Spoilt spoilt = check_read(warp, instruction, request.copy(), access);
    if (spoilt.lanes == 0) return;
    shadows = {};
    spoil(spoilt);
  }

  void write(Warp& warp, const Instruction& instruction, const Request& request, Lanes lanes) {
    Access access;
    if (!is_untroubled(warp, lanes) || !resolve_usual(warp, request, lanes, access))
      return vectorized<write_with_shadows>()(*this, warp, instruction, request.copy(), lanes);
    write_values(warp, instruction, request.copy(), access, [&] { fill_shadow<Size>(access, kDefined); });
    if (warp.tracking) shadows = {};  // A race can start it.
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
  static bool is_untroubled(const Warp& warp, Lanes lanes) {
    return lanes != 0 && !warp.tracking && !warp.waiting.has_polled();
  }

  static void read_with_shadows(Parcel& parcel, Warp& warp, const Instruction& instruction, const Request& request,
                                Lanes lanes) {
    for_each_access(warp, instruction, request, lanes, [&](const Access& access) {
      const bool was_tracking = warp.tracking;
      const Spoilt spoilt = access.may_race ? check_read(warp, instruction, request, access) : Spoilt();
      const bool defined = parcel.gather_values(access);
      if (defined && spoilt.lanes == 0) return;
      if (!was_tracking) parcel.shadows = {};
      if (!defined) {
        const uint8_t origin = note_read(warp, instruction, access, Size);
        parcel.shadows.gather(access, access.shadow);
        for (uint8_t& state : parcel.shadows.bytes) state = lacks_origin(state) ? origin : state;
      }
      parcel.spoil(spoilt);
    });
  }

  static void write_with_shadows(Parcel& parcel, Warp& warp, const Instruction& instruction, const Request& request,
                                 Lanes lanes) {
    if (!warp.tracking) parcel.shadows = {};
    uint8_t any = kDefined;
    for (const uint8_t state : parcel.shadows.bytes) any |= state;
    for_each_access(warp, instruction, request, lanes, [&](const Access& access) {
      parcel.write_values(warp, instruction, request, access, [&] {
        if (any == kDefined) {
          fill_shadow<Size>(access, kDefined);
        } else if (access.is_global()) {
          write_shadows(warp, instruction, access, Size, Size, parcel.shadows.bytes.data());
        } else {
          parcel.shadows.scatter(access, access.shadow);
        }
      });
    });
  }

  template <typename F>
  void write_values(Warp& warp, const Instruction& instruction, const Request& request, const Access& access,
                    F store_shadows) const {
    const bool is_contested =
        access.may_race && check_write(warp, instruction, request, access, values.bytes.data(), Size);
    if (access.is_global()) ++warp.cluster->worker.changes;
    store_shadows();
    values.scatter(access, access.data);
    if (is_contested) [[unlikely]]
      spoil_contested_bytes(access, Size);
  }

  void spoil(Spoilt spoilt) {
    for (Lanes rest = spoilt.lanes; rest != 0; rest &= rest - 1)
      std::memset(&shadows.bytes[first_lane(rest) * Size], spoilt.origin, Size);
  }

  // Returns whether they are all defined.
  bool gather_values(const Access& access) {
    if constexpr (Size == 2 || Size == 4) {
      if (const auto step = access.in_step ? std::nullopt : step_within_halves(access, Size)) {
        values.gather_halves(access, *step, access.data);
        if (access.shadow == nullptr) return true;
        Packed<Size> states;
        states.gather_halves(access, *step, access.shadow);
        return !any_lane(kAllLanes, [&](int lane) { return states.template get<Word<Size>>(lane); });
      }
    }
    values.gather(access, access.data);
    // A tile's rows are too many and too far apart for the host to foresee that the next tile follows each.
    if (Size == 16 && !access.in_step && access.lanes == kAllLanes && access.is_global()) {
      for (int lane = 0; lane < kLanes; lane += 4) __builtin_prefetch(access.data + access.offsets[lane] + 128, 0, 2);
    }
    return is_defined<Size>(access);
  }
};

}  // namespace tpcheck::ptx
