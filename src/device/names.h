#pragma once

#include <string>
#include <vector>

#include "program/program.h"

namespace tpcheck {

// What findings and touches call each node's buffer: "x", "quant(x)", or "the result of `+`".
std::vector<std::string> buffer_names(const Program& program);

}  // namespace tpcheck
