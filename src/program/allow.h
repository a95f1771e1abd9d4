#pragma once

#include "program/program.h"
#include "program/syntax.h"

namespace tpcheck {

// Reads the rest of an `allow` statement into the program. True if it names an approximation that `math fast` permits
// already, and so changes nothing.
bool read_allow(Statement& statement, Program& program);

// The index of the waiver of such a finding. Its file may also be given by the end of its path, as a header's is.
std::optional<size_t> find_waiver(const Program& program, FindingKind kind, const Location& place);

}  // namespace tpcheck
