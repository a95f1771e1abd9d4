#pragma once

#include <optional>

#include "checkers/rules/plan.h"

namespace tpcheck {

// Sizes at which the rules give a tensor its largest error, and among those small ones. That is not always the largest:
// a longer row may get more threads. Nothing for a program with state, or where the rules are too dear.
std::optional<Sizes> peak_sizes(const Plan& plan, int tensor);

}  // namespace tpcheck
