#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tpcheck {

// Starts the program `arguments[0]` in `folder`, without a shell. It reads from the descriptor `input`, if there is
// one, and what it prints goes to the file `log`. Throws Unsupported if it cannot be started.
pid_t start_process(std::vector<std::string> arguments, const std::filesystem::path& folder,
                    const std::filesystem::path& log, std::optional<int> input = std::nullopt);
// Returns whether it succeeded.
bool wait_for_process(pid_t child);

// Starts a program and waits for it.
bool run_process(std::vector<std::string> arguments, const std::filesystem::path& folder,
                 const std::filesystem::path& log);

// What it prints, if it succeeds.
std::optional<std::string> output_of(std::vector<std::string> arguments);

bool is_executable(const std::filesystem::path& file);

// The absolute path of a program. As in a shell, a name with a slash is not looked for.
std::optional<std::filesystem::path> find_on_path(const std::string& name);

}  // namespace tpcheck
