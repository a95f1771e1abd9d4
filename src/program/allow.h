#pragma once

#include "program/program.h"
#include "program/syntax.h"

namespace tpcheck {

// Reads the rest of an `allow` statement into the program. True if it names an approximation that `math fast` permits
// already, and so changes nothing.
bool read_allow(Statement& statement, Program& program);

}  // namespace tpcheck
