#pragma once

#include "checkers/rules/families.h"

namespace tpcheck::rules {

// For a state at the start of a step, whose elements are all of its type.
Held held_by(const TensorDecl& state, const Bound& bound);

// Follows held values through a node that only moves or rounds them, and lowers the bound's error to theirs. `own` has
// the node's own outcomes.
void follow_held(const Step& step, const Grid<Outcome>& own, Bound& bound);

}  // namespace tpcheck::rules
