#pragma once

#include "checkers/prove/prover.h"

namespace tpcheck {

// See `Proofs::likely_errors`. None is above the bound that `certain` has for its tensor.
std::map<int, double> likely_errors(const Plan& plan, const Constants& constants, const Proofs& certain);

}  // namespace tpcheck
