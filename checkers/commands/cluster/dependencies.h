#pragma once

#include <filesystem>
#include <vector>

#include "program/program.h"

namespace tpcheck::cluster {

// The program's file, what it imports and loads, and its sources with the headers and modules that they may include.
// Those are found in their text, whatever its conditions, so no compiler is needed. What is installed is left out: the
// toolkit, Python's packages, and the folders that a flag names from the root.
std::vector<std::filesystem::path> dependencies_of(const Program& program);

}  // namespace tpcheck::cluster
