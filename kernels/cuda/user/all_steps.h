#pragma once

#include <memory>

#include "device/device.h"
#include "kernels/cuda/schedule.h"
#include "program/case.h"

namespace tpcheck::cuda {

// Runs a schedule that has launches of all steps, and gives its results a step at a time. A state shows only after the
// last. A case with fewer steps than the program's repeats its last inputs, and one with more launches again. All
// arguments must outlive the execution, except the case.
std::unique_ptr<Execution> start_all_steps(const Program& program, const Schedule& schedule, const Case& input,
                                           const Device& device);

}  // namespace tpcheck::cuda
