#pragma once

#include <vector>

#include "checkers/witness/recipe.h"

namespace tpcheck {

struct FarProbes {
  std::vector<Probe> probes;
  bool has_dropped_some = false;  // No case that would fill them is small enough.
};

// Cases whose far sizes take a buffer of a user's launch just past 2^31 and 2^32 bytes and elements, and to its
// largest. The smallest come first. None where the dims do not reach that far.
FarProbes far_probes(const Program& program, uint64_t seed);

}  // namespace tpcheck
