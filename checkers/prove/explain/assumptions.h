#pragma once

#include <string>
#include <vector>

#include "checkers/rules/plan.h"

namespace tpcheck {

// What a proof about a tensor takes for granted, in words: of the sizes, the inputs, the kernels and the hardware.
std::vector<std::string> assumptions_of(const Plan& plan, int tensor);

}  // namespace tpcheck
