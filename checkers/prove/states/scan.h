#pragma once

#include "checkers/prove/states/loop.h"

namespace tpcheck {

// For a state that decays element by element, as in a diagonal scan. Nothing for any other.
std::optional<LoopBounds> bound_scan(const LoopProblem& problem);

}  // namespace tpcheck
