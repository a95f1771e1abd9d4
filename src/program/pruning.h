#pragma once

#include "program/program.h"

namespace tpcheck {

// Removes the nodes that no named tensor or launch needs, and the library calls that have no result left. A call that
// stays keeps all its arguments, and has -1 for each result that goes.
void drop_unused_nodes(Program& program);

}  // namespace tpcheck
