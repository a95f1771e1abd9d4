#pragma once

#include "checkers/prove/prover.h"
#include "core/share.h"

namespace tpcheck {

// For each tensor with a bound above 0, the largest first. A line's share is the bound that its own errors alone would
// give, over the sum of those bounds. Empty where even two more proofs would be too dear.
std::map<int, std::vector<LineShare>> shares_of(const Plan& plan, const Proofs& proofs);

}  // namespace tpcheck
