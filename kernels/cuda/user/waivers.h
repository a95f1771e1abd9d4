#pragma once

#include <set>

#include "program/allow.h"
#include "ptx/executor.h"

namespace tpcheck::cuda {

// The program's waivers, for the executor. Each that is used is added to `used`, which must outlive them.
inline ptx::Waivers waivers_of(const Program& program, std::set<size_t>& used) {
  if (program.waivers.empty()) return {};
  return [&](FindingKind kind, const Location& place) {
    const std::optional<size_t> waiver = find_waiver(program, kind, place);
    if (waiver) used.insert(*waiver);
    return waiver.has_value();
  };
}

}  // namespace tpcheck::cuda
