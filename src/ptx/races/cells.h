#pragma once

#include "ptx/races/history.h"

// Ways through the cells of a history that an access touches.
namespace tpcheck::ptx {

// Calls `visit(page, cell, lane)`.
template <typename F>
void for_each_cell(History& history, uint64_t base, const Row& offsets, Lanes lanes, uint32_t size, F visit) {
  const uint32_t shift = std::countr_zero(size);
  for (; lanes != 0; lanes &= lanes - 1) {
    const int lane = first_lane(lanes);
    const uint64_t offset = base + offsets[lane];
    History::Page& page = history.page(offset, shift);
    const uint32_t first = offset % History::kPageBytes >> page.shift;
    const uint32_t end = first + (size >> page.shift);
    for (uint32_t cell = first; cell < end; ++cell) visit(page, cell, lane);
  }
}

// Without those that only repeat the two lanes before them, which tell as much.
inline Lanes telling_lanes(const Row& offsets, Lanes lanes) {
  std::array<uint32_t, kLanes + 1> shifted;
  shifted[0] = 0;
  for (int lane = 0; lane < kLanes; ++lane) shifted[lane + 1] = offsets[lane];
  const Lanes repeats = lanes & lanes << 1 & lanes_where([&](int lane) { return offsets[lane] == shifted[lane]; });
  return lanes & ~(repeats & repeats << 1);
}

// The cells of a page, in a form that stays in registers.
struct Cells {
  Stamp* writes;
  const Readers* readers;  // Or null.
  uint32_t shift;

  uint32_t at(uint32_t offset) const { return offset % History::kPageBytes >> shift; }
};

// Calls `visit(cells, offset, lane)` until it returns false, and returns the lanes from that one on. Cells have at most
// 2^shift bytes. `base` is at the start of a page.
template <typename F>
Lanes visit_while(History& history, uint64_t base, const Row& offsets, Lanes lanes, uint32_t shift, F visit) {
  while (lanes != 0) {
    const uint32_t first = offsets[first_lane(lanes)];
    History::Page& page = history.page(base + first, shift);
    const Cells cells = {page.writes.data(), page.readers.empty() ? nullptr : page.readers.data(), page.shift};
    for (; lanes != 0; lanes &= lanes - 1) {
      const uint32_t offset = offsets[first_lane(lanes)];
      if ((offset ^ first) >= History::kPageBytes) break;
      if (!visit(cells, offset, first_lane(lanes))) return lanes;
    }
  }
  return 0;
}

}  // namespace tpcheck::ptx
