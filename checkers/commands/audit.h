#pragma once

#include "checkers/commands/commands.h"
#include "checkers/report/audit_report.h"

namespace tpcheck {

// Whatever else is given to `audit` is a checkpoint.
inline bool is_program(const std::filesystem::path& path) { return path.extension() == ".tp"; }

// Gives the report an audit with no figures yet.
AuditReport& start_audit(const Options& options, ProgramReport& report);

}  // namespace tpcheck
