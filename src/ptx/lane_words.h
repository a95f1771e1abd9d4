#pragma once

#include <cstring>
#include <type_traits>

#include "ptx/row.h"

// Memory where the lanes' words follow each other.
namespace tpcheck::ptx {

template <uint32_t Size>
using Word =
    std::conditional_t<Size == 1, uint8_t,
                       std::conditional_t<Size == 2, uint16_t, std::conditional_t<Size == 4, uint32_t, uint64_t>>>;

template <uint32_t Size>
Row read_lanes(const uint8_t* from) {
  using Loose [[gnu::may_alias, gnu::aligned(1)]] = Word<Size>;
  const auto* const words = reinterpret_cast<const Loose*>(from);
  return make_row([&](int lane) -> uint32_t { return words[lane]; });
}

// The other lanes' words are read, and written back as they were. Without AVX-512, masks would take longer.
template <uint32_t Size>
void blend_lanes(uint8_t* to, const uint8_t* from, Lanes lanes) {
  if constexpr (Size > 8) {
    for_each_lane(lanes, [&](int lane) { std::memcpy(to + lane * Size, from + lane * Size, Size); });
  } else {
    using Loose [[gnu::may_alias, gnu::aligned(1)]] = Word<Size>;
    auto* const old = reinterpret_cast<Loose*>(to);
    const auto* const fresh = reinterpret_cast<const Loose*>(from);
#pragma GCC ivdep
    for (int lane = 0; lane < kLanes; ++lane) {
      const Word<Size> mask = has_lane(lanes, lane) ? static_cast<Word<Size>>(-1) : 0;
      old[lane] = (old[lane] & ~mask) | (fresh[lane] & mask);
    }
  }
}

}  // namespace tpcheck::ptx
