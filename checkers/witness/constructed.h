#pragma once

#include "checkers/rules/plan.h"
#include "checkers/witness/probes.h"

namespace tpcheck {

// Cases that are built to make the error of one tensor large, from each operation that it depends on. The likeliest
// come first. `effort` is for them all, in the units of a Site's.
std::vector<Probe> constructed_probes(const Plan& plan, int subject, const Sizes& sizes, uint64_t seed,
                                      double effort = 1);

}  // namespace tpcheck
