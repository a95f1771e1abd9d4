#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "program/launch.h"
#include "ptx/executor.h"

namespace tpcheck {

// On PATH, else in $CUDA_HOME/bin, else the one that built tpcheck. Throws Unsupported where there is none.
std::filesystem::path find_nvcc();

struct CompiledSource {
  std::string ptx;
  // The name that each kernel would have with C++ linkage. It spells the parameters' types, even for extern "C".
  std::vector<std::string> mangled_names;
};

// Compiles a .cu, with `folder` as the working directory. Files under it are named in the PTX's line information, and
// in errors, as the user would name them: starting with `folder`. Throws InputError at the line that does not compile.
CompiledSource compile_cuda(const Source& source, const std::filesystem::path& folder, ptx::Architecture architecture);

}  // namespace tpcheck
