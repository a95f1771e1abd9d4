#pragma once

#include "checkers/rules/bound.h"
#include "checkers/rules/plan.h"

namespace tpcheck::rules {

// The bound of a param of this type after the half record, from the one before it.
Bound recorded(const Bound& param, Scalar type, const Plan& plan);

}  // namespace tpcheck::rules
