#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tpcheck {

// The `__global__` functions and templates that preprocessed CUDA declares, each once and in order: "ops::scale".
// Anonymous namespaces are left out, as a name that refers to the kernel leaves them out.
std::vector<std::string> kernel_names_in(std::string_view preprocessed);

}  // namespace tpcheck
