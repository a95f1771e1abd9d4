#pragma once

#include <functional>

#include "checkers/rules/bound.h"
#include "program/program.h"

namespace tpcheck {

// How far a region's bound is from a goal; 0 or less meets it.
using Shortfall = std::function<double(const Bound&, const SizeBox&)>;

double claim_shortfall(const Claim& claim, const Bound& bound, const SizeBox& box);

}  // namespace tpcheck
