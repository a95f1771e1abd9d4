#pragma once

#include <string>

#include "ptx/launch.h"

namespace tpcheck::ptx {

// The launch's, or else the kernel's own, or else one block.
Extents cluster_of(const FunctionSyntax& kernel, const LaunchShape& shape);

// Why CUDA would refuse the launch, or nothing.
std::string refusal(const Kernel& kernel, const LaunchShape& shape, Architecture architecture);

}  // namespace tpcheck::ptx
