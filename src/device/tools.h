#pragma once

#include <filesystem>
#include <string>

// Where tpcheck finds the programs that it starts. Its own environment is the Python one that pip installed it in.
namespace tpcheck {

// On PATH, else in $CUDA_HOME/bin, else from NVIDIA's wheels in its own environment, else the one that built tpcheck.
// Throws Unsupported where there is none.
std::filesystem::path find_nvcc();

// $TPCHECK_PYTHON, else the Python of its own environment if the package is installed there, else "python3".
std::string python_with(const std::string& package);

// The .tools folder of the checkout that built tpcheck. Empty in a wheel.
std::string tools_folder();

}  // namespace tpcheck
