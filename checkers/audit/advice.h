#pragma once

#include "checkers/audit/sensitivity.h"

namespace tpcheck::auditing {

// Fills in the report's shares, and what each type would cost for all the matrices.
void rank_tensors(const Model& model, const Precision& precision, const Costs& costs, ModelReport& report);

// The smallest assignment of types whose run met the budget on the mean KL divergence, or else the widest. `as_run` is
// what the audited precision measured.
Proposal propose(const Setup& setup, const Precision& precision, const Costs& costs, const Logits& ideal,
                 const LogitFigures& as_run, double budget);

}  // namespace tpcheck::auditing
