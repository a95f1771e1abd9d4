#pragma once

#include "checkers/report/report.h"

// The tables of a text report.
namespace tpcheck {

// A row for each tensor and target. Empty unless there are several targets.
std::string table_of_targets(const ProgramReport& report);
std::string table_of(const MemoryReport& memory);

}  // namespace tpcheck
