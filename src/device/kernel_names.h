#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tpcheck {

// By name, the file that last declares each, as the preprocessor spells it.
using KernelNames = std::map<std::string, std::string>;

// The `__global__` functions and templates that preprocessed CUDA declares, such as "ops::scale". Anonymous namespaces
// are left out, as a name that refers to the kernel leaves them out.
KernelNames kernel_names_in(std::string_view preprocessed);

}  // namespace tpcheck
