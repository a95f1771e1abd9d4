#pragma once

#include <filesystem>
#include <vector>

namespace tpcheck {

// Removes the files that exist only to be imported: those with no output, state or claim outside their functions, if
// another of the files imports them or if they only define functions and constants. A file that cannot be read stays.
void drop_libraries(std::vector<std::filesystem::path>& files);

}  // namespace tpcheck
