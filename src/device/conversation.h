#pragma once

#include <sys/types.h>

#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace tpcheck {

// A program that answers each line on its standard input, a socket, with a line there. It runs without a shell, and
// must end when its input does.
class Conversation {
 public:
  // What it prints goes to the file `log`. Throws Unsupported if it cannot be started.
  Conversation(std::vector<std::string> arguments, const std::filesystem::path& log);
  ~Conversation();
  Conversation(const Conversation&) = delete;
  Conversation& operator=(const Conversation&) = delete;

  // Nothing if the program has ended. Safe to call from several threads.
  std::optional<std::string> ask(const std::string& line);

 private:
  std::mutex mutex_;
  int socket_ = -1;
  pid_t child_ = 0;
};

}  // namespace tpcheck
