#pragma once

#include "checkers/commands/invocation.h"
#include "checkers/report/audit_report.h"

namespace tpcheck {

// All that `check` and `prove` do, on these targets.
void check_and_prove(const Program& program, const std::vector<TargetSpec>& targets, Invocation& invocation,
                     ProgramReport& report);

// That, beside another kind of target, with the error of each line and the drift of states in f32 and bf16.
void audit_program(const Program& program, Invocation& invocation, ProgramReport& report, AuditReport& audit);

}  // namespace tpcheck
