#include "device/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <sstream>
#include <system_error>

#include "core/error.h"
#include "core/files.h"

namespace tpcheck {

pid_t start_process(std::vector<std::string> arguments, const std::filesystem::path& folder,
                    const std::filesystem::path& log, std::optional<int> input) {
  std::vector<char*> pointers(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) pointers[i] = arguments[i].data();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (input) {
    posix_spawn_file_actions_adddup2(&actions, *input, STDIN_FILENO);
  } else {
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  pid_t child = 0;
  const int error = posix_spawnp(&child, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw Unsupported({}, fmt::format("cannot start {}: {}", arguments[0], std::generic_category().message(error)));
  }
  return child;
}

bool wait_for_process(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return false;
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

bool run_process(std::vector<std::string> arguments, const std::filesystem::path& folder,
                 const std::filesystem::path& log) {
  return wait_for_process(start_process(std::move(arguments), folder, log));
}

std::optional<std::string> output_of(std::vector<std::string> arguments) {
  const TemporaryFolder temporary;
  const std::filesystem::path log = std::filesystem::absolute(temporary.path() / "log");
  return run_process(std::move(arguments), ".", log) ? std::optional(read_file(log)) : std::nullopt;
}

bool is_executable(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0;
}

std::optional<std::filesystem::path> find_on_path(const std::string& name) {
  if (name.find('/') != std::string::npos)
    return is_executable(name) ? std::optional(std::filesystem::absolute(name)) : std::nullopt;
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const std::filesystem::path candidate = std::filesystem::path(folder) / name;
    if (is_executable(candidate)) return std::filesystem::absolute(candidate);
  }
  return std::nullopt;
}

}  // namespace tpcheck
