#pragma once

#include <vector>

#include "device/device.h"
#include "kernels/cuda/schedule.h"
#include "kernels/cuda/user/sources.h"
#include "program/case.h"

namespace tpcheck::cuda {

// A program's own launches, bound to their kernels.
class UserLaunches {
 public:
  // Compiles the sources. Throws InputError for a launch that fits no kernel at any size.
  UserLaunches(const Program& program, const Device::Properties& device);

  // Throws InputError for a launch that this case makes impossible.
  Schedule schedule(const Case& input) const;

 private:
  const Program& program_;
  Device::Properties device_;
  std::vector<UserKernel> kernels_;  // One for each launch.
};

}  // namespace tpcheck::cuda
