#pragma once

#include "device/device.h"
#include "program/launch.h"

namespace tpcheck::cuda {

// Throws InputError where the device would refuse the launch at these sizes.
ptx::LaunchShape launch_shape(const Launch& launch, const Sizes& sizes, const Device::Properties& device);

}  // namespace tpcheck::cuda
