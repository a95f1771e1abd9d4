#pragma once

#include <cstdint>
#include <vector>

#include "program/program.h"

namespace tpcheck {

// The least number in (fails, passes] that passes a test which all greater ones pass too.
template <class Test>
int64_t bisect(int64_t fails, int64_t passes, const Test& test) {
  while (passes - fails > 1) {
    const int64_t middle = fails + (passes - fails) / 2;
    (test(middle) ? passes : fails) = middle;
  }
  return passes;
}

// From the largest sizes, lowers each of `dims` in turn, as far as the sizes still pass a test.
template <class Test>
Sizes least_passing_sizes(const Program& program, const std::vector<int>& dims, const Test& test) {
  Sizes sizes = program.largest_sizes();
  for (const int i : dims) {
    const Dim& dim = program.dims[i];
    const auto passes_at = [&](int64_t index) {
      sizes[i] = dim.size(index);
      return test(sizes);
    };
    sizes[i] = dim.size(bisect(-1, dim.count() - 1, passes_at));
  }
  return sizes;
}

}  // namespace tpcheck
