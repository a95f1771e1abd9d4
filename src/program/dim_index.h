#pragma once

#include <algorithm>

#include "program/program.h"

namespace tpcheck {

// The index of the first size that is at least `wanted`, or of the last.
inline int64_t index_near(const Dim& dim, int64_t wanted) {
  const int64_t index = dim.listed.empty()
                            ? (wanted - dim.first + dim.step - 1) / dim.step
                            : std::lower_bound(dim.listed.begin(), dim.listed.end(), wanted) - dim.listed.begin();
  return std::clamp<int64_t>(index, 0, dim.count() - 1);
}

}  // namespace tpcheck
