#pragma once

#include <filesystem>
#include <string>
#include <vector>

// The files that a path on the command line stands for. Both throw InputError.
namespace tpcheck {

// In order. It leaves out each folder below this one that holds a file named `.tpcheck-skip`.
std::vector<std::filesystem::path> files_below(const std::filesystem::path& folder, const std::string& extension);

// A file itself, or the programs below a folder, of which there must be one.
std::vector<std::filesystem::path> programs_at(const std::filesystem::path& path);

}  // namespace tpcheck
