#pragma once

#include "kernels/cuda/schedule.h"
#include "program/case.h"

namespace tpcheck::cuda {

// Computes each node of the program with the built-in kernels, into a buffer of its own type.
Schedule schedule_builtin(const Program& program, const Case& input);

}  // namespace tpcheck::cuda
