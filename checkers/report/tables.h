#pragma once

#include "checkers/report/document.h"

// The tables of a report's text.
namespace tpcheck {

// Empty if there is one target.
std::string table_of_targets(const ProgramReport& report);
std::string table_of(const MemoryReport& memory);
// The conclusion, and the first rows of the main tables.
std::string summary_of_audit(const ProgramReport& report);

}  // namespace tpcheck
