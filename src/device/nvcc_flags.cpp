#include "device/nvcc_flags.h"

#include <algorithm>
#include <array>
#include <sstream>

#include "core/environment.h"
#include "device/process.h"
#include "device/tools.h"

namespace tpcheck {
namespace fs = std::filesystem;
namespace {

bool chooses_architecture(std::string_view flag) {
  constexpr auto kOptions = std::to_array<std::string_view>(
      {"-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code"});
  return std::ranges::count(kOptions, flag.substr(0, flag.find_first_of("= "))) > 0;
}

// An option's value is the rest of its flag, or else the next flag, and is a list with commas.
std::vector<fs::path> paths_of(std::initializer_list<std::string_view> options, const std::vector<std::string>& flags) {
  std::vector<fs::path> paths;
  for (size_t i = 0; i < flags.size(); ++i) {
    for (const std::string_view option : options) {
      if (!flags[i].starts_with(option)) continue;
      std::string value = flags[i].substr(option.size());
      if (value.empty() && i + 1 < flags.size()) value = flags[i + 1];
      std::istringstream items(value.erase(0, value.find_first_not_of("= ")));
      for (std::string item; std::getline(items, item, ',');) paths.emplace_back(item);
    }
  }
  return paths;
}

// Python's own headers, and then the folders that may have PyTorch's: a wheel's, and a conda environment's.
std::vector<fs::path> python_include_folders() {
  constexpr const char* kScript = R"(import importlib.util, sys, sysconfig
print(sysconfig.get_path("include"))
torch = importlib.util.find_spec("torch")
if torch and torch.origin: print(torch.origin.rpartition("/")[0] + "/include", sys.prefix + "/include", sep="\n"))";
  const std::optional<fs::path> python = find_on_path(python_with("torch"));
  std::istringstream lines(python ? output_of({*python, "-W", "ignore", "-c", kScript}).value_or("") : "");
  std::vector<fs::path> folders;
  for (std::string line; std::getline(lines, line);) folders.emplace_back(line);
  return folders;
}

}  // namespace

std::vector<std::string> nvcc_flags(const Source& source) {
  std::vector<std::string> flags;
  for (size_t i = 0; i < source.flags.size(); ++i) {
    const std::string flag = expand_variables(source.flags[i], source.location);
    if (!chooses_architecture(flag)) {
      flags.push_back(flag);
    } else if (flag.find_first_of("= ") == std::string::npos) {
      ++i;  // Its value.
    }
  }
  return flags;
}

std::vector<fs::path> include_folders(const std::vector<std::string>& flags) {
  return paths_of({"-I", "--include-path", "-isystem", "--system-include"}, flags);
}

std::vector<fs::path> option_files(const std::vector<std::string>& flags) {
  return paths_of({"-optf", "--options-file"}, flags);
}

bool belongs_to_pytorch(std::string_view header) {
  constexpr auto kStarts =
      std::to_array<std::string_view>({"torch/", "ATen/", "c10/", "THC/", "pybind11/", "Python.h"});
  return std::ranges::any_of(kStarts, [&](std::string_view start) { return header.starts_with(start); });
}

std::vector<std::string> pytorch_flags(const std::vector<std::string>& flags, const fs::path& folder) {
  const auto has = [&](const fs::path& path) {
    std::error_code ignored;
    return fs::exists(folder / path, ignored);
  };
  const std::vector<fs::path> of_python = python_include_folders();
  std::vector<fs::path> candidates = include_folders(flags);
  candidates.insert(candidates.end(), of_python.begin(), of_python.end());
  const auto root = std::ranges::find_if(candidates, [&](const fs::path& path) { return has(path / "torch/csrc"); });
  if (root == candidates.end()) return {};

  std::vector<std::string> added = {"-isystem", *root, "-isystem", *root / "torch/csrc/api/include"};
  if (!of_python.empty()) added.insert(added.end(), {"-isystem", of_python[0]});
  // Only a build for CUDA makes this header, which says nothing that device code needs.
  if (!has(*root / "c10/cuda/impl/cuda_cmake_macros.h")) added.emplace_back("-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE");
  const auto mentions = [&](std::string_view text) {
    return std::ranges::any_of(flags, [&](const std::string& flag) { return flag.find(text) != std::string::npos; });
  };
  if (!mentions("TORCH_EXTENSION_NAME")) added.emplace_back("-DTORCH_EXTENSION_NAME=extension");
  return added;
}

}  // namespace tpcheck
