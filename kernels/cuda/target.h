#pragma once

#include <memory>
#include <string>

#include "device/device.h"
#include "device/target.h"

namespace tpcheck {

// `name` is sm_80, sm_89, sm_90 or gpu. The target runs the program's launches if it has any, else the built-in
// kernels; `program` must outlive it. Throws InputError for a source that does not compile or a launch that does not
// fit its kernel, and Unsupported where nvcc or the device is missing.
std::unique_ptr<Target> make_cuda_target(const Program& program, const std::string& name);

// The same on a device of the caller's choice. `name` labels the findings.
std::unique_ptr<Target> make_cuda_target(const Program& program, const std::string& name,
                                         std::unique_ptr<Device> device);

}  // namespace tpcheck
