#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tpcheck {

// Runs the program at the path `arguments[0]` in `folder`, without a shell, and returns whether it succeeded. What it
// prints goes to the file `log`. Throws Unsupported if it cannot be started.
bool run_process(std::vector<std::string> arguments, const std::filesystem::path& folder,
                 const std::filesystem::path& log);

// What it prints, if it succeeds.
std::optional<std::string> output_of(std::vector<std::string> arguments);

// The absolute path of a program. As in a shell, a name with a slash is not looked for.
std::optional<std::filesystem::path> find_on_path(const std::string& name);

}  // namespace tpcheck
