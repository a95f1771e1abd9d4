#include "device/conversation.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "core/error.h"

namespace tpcheck {

Conversation::Conversation(std::vector<std::string> arguments, const std::filesystem::path& log) {
  const auto refusal = [&](int error) {
    return Unsupported({}, fmt::format("cannot start {}: {}", arguments[0], std::generic_category().message(error)));
  };
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw refusal(errno);
  std::vector<char*> pointers(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) pointers[i] = arguments[i].data();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  const int error = posix_spawnp(&child_, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  socket_ = ends[0];
  if (error == 0) return;
  close(socket_);
  throw refusal(error);
}

Conversation::~Conversation() {
  close(socket_);
  while (waitpid(child_, nullptr, 0) < 0 && errno == EINTR) continue;
}

std::optional<std::string> Conversation::ask(const std::string& line) {
  const std::string message = line + "\n";
  const std::lock_guard lock(mutex_);
  for (size_t sent = 0; sent < message.size();) {
    const ssize_t count = send(socket_, message.data() + sent, message.size() - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count > 0) sent += count;
  }
  std::string reply;
  for (std::array<char, 16384> part; !reply.ends_with('\n');) {
    const ssize_t count = recv(socket_, part.data(), part.size(), 0);
    if (count == 0 || (count < 0 && errno != EINTR)) return std::nullopt;
    if (count > 0) reply.append(part.data(), count);
  }
  return reply;
}

}  // namespace tpcheck
