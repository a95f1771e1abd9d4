#pragma once

#include "program/program.h"

namespace tpcheck {

// An estimate of the work to run and judge one step of a case, in units of about one element of one operation.
double case_cost(const Program& program, const Sizes& sizes);

bool is_runnable(const Program& program, const Sizes& sizes, int64_t steps);
// Throws Unsupported if a case of these sizes is past the limits on memory and work.
void require_runnable(const Program& program, const Sizes& sizes, int64_t steps);

// The same for one step whose results were computed elsewhere, and which is only judged.
void require_judgeable(const Program& program, const Sizes& sizes);

}  // namespace tpcheck
