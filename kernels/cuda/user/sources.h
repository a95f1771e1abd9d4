#pragma once

#include <memory>
#include <vector>

#include "device/signature.h"
#include "program/launch.h"

namespace tpcheck::cuda {

struct UserKernel {
  std::shared_ptr<const ptx::Module> module;
  KernelDeclaration declaration;
  std::string file;
};

// The kernels of all the program's sources. Throws InputError for one that cannot be read or compiled.
std::vector<UserKernel> load_kernels(const Program& program, ptx::Architecture architecture);

// Throws InputError unless exactly one has the name that `launch` gives.
const UserKernel& find_kernel(const std::vector<UserKernel>& kernels, const Launch& launch);

}  // namespace tpcheck::cuda
