#pragma once

#include <map>

#include "checkers/rules/families.h"

namespace tpcheck::rules {

// Sharpens the bound of a step that ends d / sqrt(mean(d * d) + eps), where d carries errors.
void follow_spelled_norm(const Step& step, const std::map<NodeId, Bound>& bounds, Bound& bound);

}  // namespace tpcheck::rules
