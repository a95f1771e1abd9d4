#pragma once

#include <vector>

#include "device/signature.h"
#include "kernels/cuda/user/buffers.h"

namespace tpcheck::cuda {

// The bytes of a launch's arguments, short of the buffers' addresses.
struct Binding {
  struct Slot {
    size_t argument = 0;
    size_t offset = 0;
    Pointer pointer;
  };

  KernelArguments arguments;
  std::vector<Slot> pointers;
  std::vector<std::pair<size_t, size_t>> tensor_maps;  // As `KernelCall` has them.

  KernelArguments operator()(Addresses addresses) const;
  // The call of a kernel with these arguments. The module must outlive it.
  KernelCall call(const ptx::Module& module, const KernelDeclaration& kernel, const ptx::LaunchShape& shape,
                  const Location& launch) const;
};

// For the call that the schedule takes next. It gets a feed for each input that goes by value, and an earlier call for
// each tensor map that goes by pointer. Throws InputError for an argument that its parameter cannot take.
Binding bind_arguments(const Program& program, const Case& input, const Launch& launch, const KernelDeclaration& kernel,
                       Buffers& buffers, Schedule& schedule);

}  // namespace tpcheck::cuda
