#pragma once

#include <filesystem>
#include <vector>

namespace tpcheck {

// The files that a preprocessor read, and each place where a new header would hide one of them. `folders` are those
// that it searched. Relative paths start from `base`.
std::vector<std::filesystem::path> with_namesakes(const std::vector<std::filesystem::path>& files,
                                                  const std::vector<std::filesystem::path>& folders,
                                                  const std::filesystem::path& base);

}  // namespace tpcheck
