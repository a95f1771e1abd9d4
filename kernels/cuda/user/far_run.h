#pragma once

#include <memory>

#include "device/target.h"
#include "kernels/cuda/user/launches.h"

namespace tpcheck::cuda {

// Takes the first step of `near`, and then runs some blocks at the case's far sizes. Where an output is known to repeat
// as the inputs do, what those blocks wrote takes the place of the element that it repeats, and is judged there.
std::unique_ptr<Run> far_run(const Program& program, const UserLaunches& launches, const Device::Properties& device,
                             const Case& input, std::unique_ptr<Run> near);

}  // namespace tpcheck::cuda
