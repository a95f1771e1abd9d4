#pragma once

#include <filesystem>
#include <string>

namespace tpcheck {

// The text of a kernel's source, in which a lone CR has become a line feed, as it is to nvcc and to Python. Throws
// InputError for a file that cannot be read, or that is UTF-16.
std::string read_source(const std::filesystem::path& path);

}  // namespace tpcheck
