#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "numeric/vectorized.h"

namespace tpcheck::ptx {

inline constexpr int kLanes = 32;

// One bit for each lane of a warp.
using Lanes = uint32_t;
inline constexpr Lanes kAllLanes = UINT32_MAX;

// 32 bits for each lane. A 64-bit register is two rows, a narrower one leaves its upper bits unspecified, and a
// predicate is all ones or all zeros.
struct alignas(64) Row : std::array<uint32_t, kLanes> {};

template <typename F>
constexpr Row make_row(F value_of_lane) {
  Row row;
#pragma GCC ivdep
  for (int lane = 0; lane < kLanes; ++lane) row[lane] = value_of_lane(lane);
  return row;
}

constexpr Row uniform_row(uint32_t value) {
  return make_row([&](int) { return value; });
}

inline constexpr Row kLaneBit = make_row([](int lane) { return 1U << lane; });
inline constexpr Row kZeroRow = uniform_row(0);

#ifdef __x86_64__
// GCC does not find these instructions in a loop. <immintrin.h> would slow every file's compilation.
[[gnu::target("avx512f")]] inline Lanes nonzero_lanes_in_avx512(const Row& row) {
  using Half [[gnu::vector_size(64), gnu::may_alias]] = int;
  constexpr int kNotEqual = 4;
  const auto* const halves = reinterpret_cast<const Half*>(row.data());
  return __builtin_ia32_cmpd512_mask(halves[0], Half{}, kNotEqual, UINT16_MAX) |
         Lanes{__builtin_ia32_cmpd512_mask(halves[1], Half{}, kNotEqual, UINT16_MAX)} << 16;
}

[[gnu::target("avx2")]] inline Lanes nonzero_lanes_in_avx2(const Row& row) {
  using Quarter [[gnu::vector_size(32), gnu::may_alias]] = int;
  using Floats [[gnu::vector_size(32)]] = float;
  const auto* const quarters = reinterpret_cast<const Quarter*>(row.data());
  Lanes zeros = 0;
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i)
    zeros |= static_cast<Lanes>(__builtin_ia32_movmskps256(reinterpret_cast<Floats>(quarters[i] == 0))) << 8 * i;
  return ~zeros;
}
#endif

[[gnu::noinline]] inline Lanes nonzero_lanes_portably(const Row& row) {
  Lanes lanes = 0;
  for (int lane = 0; lane < kLanes; ++lane) lanes |= kLaneBit[lane] & (row[lane] != 0 ? kAllLanes : 0);
  return lanes;
}

inline Lanes nonzero_lanes(const Row& row) {
#ifdef __x86_64__
  const VectorWidth width = vector_width();
  if (width == VectorWidth::Avx2) return nonzero_lanes_in_avx2(row);
  if (width == VectorWidth::Avx512) [[likely]]
    return nonzero_lanes_in_avx512(row);
#endif
  return nonzero_lanes_portably(row);
}

// `holds` gives a bool or a word, and has no effects.
template <typename F>
Lanes lanes_where(F holds) {
  return nonzero_lanes(make_row(holds));
}

// Whether `word_of` is not zero for any of `lanes`. It has no effects.
template <typename F>
bool any_lane(Lanes lanes, F word_of) {
  uint32_t any = 0;
  if (lanes == kAllLanes) {
    for (int lane = 0; lane < kLanes; ++lane) any |= word_of(lane);
  } else {
    for (int lane = 0; lane < kLanes; ++lane) any |= word_of(lane) & ((lanes & kLaneBit[lane]) != 0 ? UINT32_MAX : 0);
  }
  return any != 0;
}

inline Lanes lanes_equal(const Row& row, uint32_t value) {
  return lanes_where([&](int lane) { return row[lane] == value; });
}

inline int first_lane(Lanes lanes) { return std::countr_zero(lanes); }
inline int last_lane(Lanes lanes) { return kLanes - 1 - std::countl_zero(lanes); }
inline bool has_lane(Lanes lanes, int lane) { return (lanes & kLaneBit[lane]) != 0; }

template <typename F>
void for_each_lane(Lanes lanes, F visit) {
  if (lanes == kAllLanes) {
#pragma GCC unroll 8
    for (int lane = 0; lane < kLanes; ++lane) visit(lane);
  } else {
    for (; lanes != 0; lanes &= lanes - 1) visit(first_lane(lanes));
  }
}

// Copies as a loop, which becomes whole vectors where a struct copy would become 16-byte moves.
inline void assign(Row& to, const Row& from, Lanes lanes = kAllLanes) {
  if (lanes == kAllLanes) {
#pragma GCC ivdep
    for (int lane = 0; lane < kLanes; ++lane) to[lane] = from[lane];
  } else {
#pragma GCC ivdep
    for (int lane = 0; lane < kLanes; ++lane)
      to[lane] ^= (to[lane] ^ from[lane]) & (has_lane(lanes, lane) ? UINT32_MAX : 0);
  }
}

}  // namespace tpcheck::ptx
