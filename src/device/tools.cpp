#include "device/tools.h"

#include <dlfcn.h>

#include <cstdlib>
#include <optional>
#include <vector>

#include "core/error.h"
#include "device/process.h"

namespace tpcheck {
namespace fs = std::filesystem;
namespace {

// PREFIX/lib/pythonX.Y/site-packages, if this code was loaded from below such a folder.
std::optional<fs::path> own_packages() {
  static const char kInThisFile = 0;
  Dl_info loaded;
  if (dladdr(&kInThisFile, &loaded) == 0) return std::nullopt;
  for (fs::path folder = loaded.dli_fname; folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.filename() == "site-packages" || folder.filename() == "dist-packages") return folder;
  }
  return std::nullopt;
}

}  // namespace

fs::path find_nvcc() {
  if (const std::optional<fs::path> on_path = find_on_path("nvcc")) return *on_path;
  std::vector<fs::path> candidates;
  if (const char* home = std::getenv("CUDA_HOME")) candidates.push_back(fs::path(home) / "bin/nvcc");
  if (const std::optional<fs::path> packages = own_packages()) candidates.push_back(*packages / "nvidia/cu13/bin/nvcc");
  candidates.emplace_back(TPCHECK_NVCC);
  for (const fs::path& candidate : candidates) {
    if (is_executable(candidate)) return fs::absolute(candidate);
  }
  throw Unsupported({}, own_packages() ? "a .cu source needs nvcc: put it on PATH, or `pip install 'tpcheck[cuda]'`"
                                       : "a .cu source needs nvcc, which is neither on PATH nor in $CUDA_HOME/bin");
}

std::string python_with(const std::string& package) {
  if (const char* chosen = std::getenv("TPCHECK_PYTHON"); chosen != nullptr && *chosen != 0) return chosen;
  if (const std::optional<fs::path> packages = own_packages()) {
    const fs::path python = packages->parent_path().parent_path().parent_path() / "bin/python3";
    std::error_code ignored;
    if (fs::exists(*packages / package, ignored) && is_executable(python)) return python;
  }
  return "python3";
}

std::string tools_folder() { return TPCHECK_TOOLS; }

}  // namespace tpcheck
