#pragma once

#include "checkers/fuzz/script.h"
#include "numeric/random.h"

namespace tpcheck {

// `parent` with a few random changes: to some values, a whole tensor, rows taken from `other`, the sizes, the steps or
// the choices that PTX leaves open. A step costs at most `limit`, unless the parent's did not.
Script offspring(const Program& program, Script parent, const Script& other, double limit, Random& random);

}  // namespace tpcheck
