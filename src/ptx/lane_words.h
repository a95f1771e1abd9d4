#pragma once

#include <cstring>
#include <type_traits>

#include "ptx/row.h"

// Memory where the lanes' words follow each other. Those of other lanes are not touched, and need not exist. The loops
// become masked loads and stores.
namespace tpcheck::ptx {

template <uint32_t Size>
using Word =
    std::conditional_t<Size == 1, uint8_t,
                       std::conditional_t<Size == 2, uint16_t, std::conditional_t<Size == 4, uint32_t, uint64_t>>>;

// Zero for the other lanes.
template <uint32_t Size>
Row read_lanes(const uint8_t* from, Lanes lanes) {
  using Loose [[gnu::may_alias, gnu::aligned(1)]] = Word<Size>;
  const auto* const words = reinterpret_cast<const Loose*>(from);
  return make_row([&](int lane) -> uint32_t { return has_lane(lanes, lane) ? words[lane] : 0; });
}

template <uint32_t Size>
void copy_lanes(uint8_t* to, const uint8_t* from, Lanes lanes) {
  if constexpr (Size > 8) {
    for_each_lane(lanes, [&](int lane) { std::memcpy(to + lane * Size, from + lane * Size, Size); });
  } else {
    using Loose [[gnu::may_alias, gnu::aligned(1)]] = Word<Size>;
#pragma GCC ivdep
    for (int lane = 0; lane < kLanes; ++lane) {
      if (has_lane(lanes, lane)) reinterpret_cast<Loose*>(to)[lane] = reinterpret_cast<const Loose*>(from)[lane];
    }
  }
}

}  // namespace tpcheck::ptx
