#pragma once

#include "checkers/commands/invocation.h"
#include "checkers/fuzz/trial.h"

namespace tpcheck {

// Judges the results of one case that were computed elsewhere, and explains a fault. `target` names them in the report.
void judge_recorded(const Program& program, Case input, StepValues results, const Scrutiny& scrutiny,
                    const std::string& target, Invocation& invocation, ProgramReport& report);

}  // namespace tpcheck
