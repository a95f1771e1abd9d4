#pragma once

#include "checkers/commands/commands.h"
#include "checkers/prove/prover.h"

namespace tpcheck {

// Adds to a target's part of a report: what each proof assumes, what cures each claim that failed, and what the bounds
// owe to each line. Unless `in_full`, that last is only for the tensors of those claims.
void explain(const Plan& plan, const Proofs& proofs, const TargetSpec& target, const Options& options, bool in_full,
             ProgramReport& report);

}  // namespace tpcheck
