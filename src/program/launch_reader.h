#pragma once

#include "program/draft.h"
#include "program/launch.h"

namespace tpcheck {

// Reads on from after the keyword.
Launch read_launch(Statement& statement, Draft& draft);

}  // namespace tpcheck
