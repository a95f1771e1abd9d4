#pragma once

#include <chrono>

#include "checkers/commands/tally.h"
#include "checkers/witness/recipe.h"

namespace tpcheck {

using Clock = std::chrono::steady_clock;

// Adds cases to the tally until one shows a fault, the deadline has passed, or the options end the search.
FuzzReport fuzz_target(const Plan& plan, const Target& target, const Proofs& proofs, std::span<const Probe> first,
                       Clock::time_point deadline, const Options& options, Tally& tally);

}  // namespace tpcheck
