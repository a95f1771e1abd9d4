#pragma once

#include "checkers/prove/states/loop.h"

namespace tpcheck {

// For a state whose rows are mixed by a dot product, as in the gated delta rule: bounds on the 2-norm of each row, and
// of its error. Nothing for a state without a `RowForm`.
std::optional<LoopBounds> bound_delta_rule(const LoopProblem& problem);

}  // namespace tpcheck
