#pragma once

#include <span>

#include "device/device.h"
#include "kernels/cuda/schedule.h"
#include "kernels/cuda/user/sources.h"
#include "kernels/cuda/user/triton_launch.h"
#include "program/case.h"

namespace tpcheck::cuda {

// A program's own launches, bound to their kernels.
class UserLaunches {
 public:
  // Compiles the sources. Throws InputError for a launch that names no kernel.
  UserLaunches(const Program& program, const Device::Properties& device)
      : program_(program), device_(device), kernels_(program, device), triton_(program, device) {}

  void prepare(std::span<const Sizes> all) const { kernels_.prepare(all); }
  // Throws InputError for a launch that does not fit its kernel, or that this case makes impossible.
  Schedule schedule(const Case& input, bool is_far = false) const;

 private:
  const Program& program_;
  Device::Properties device_;
  UserKernels kernels_;
  TritonKernels triton_;
};

}  // namespace tpcheck::cuda
