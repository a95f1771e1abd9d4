#pragma once

#include <set>

#include "program/program.h"

namespace tpcheck::rules {

// For a Quantize that stores blocks: the tensors in the same format whose values reach it unchanged. A user's kernel
// may copy their blocks, or leave them in place, which loses nothing.
std::set<int> sources_of_blocks(const Program& program, NodeId stored);

}  // namespace tpcheck::rules
