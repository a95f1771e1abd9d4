#pragma once

#include "kernels/cuda/user/binding.h"

namespace tpcheck::cuda {

// Whether the parameter takes a tensor map in global memory.
bool points_to_tensor_map(const ParameterType& type);

// Adds a buffer to the schedule, and a call that stores the map in it. Only a device knows the bytes of its maps, and
// it makes those that a call takes by value.
Pointer store_tensor_map(const Program& program, const Case& input, const Launch& launch,
                         const Launch::TensorMapArgument& argument, Buffers& buffers, Schedule& schedule);

}  // namespace tpcheck::cuda
