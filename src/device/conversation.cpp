#include "device/conversation.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "core/error.h"
#include "device/process.h"

namespace tpcheck {

Conversation::Conversation(std::vector<std::string> arguments, const std::filesystem::path& log) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw Unsupported({}, fmt::format("cannot start {}: {}", arguments[0], std::generic_category().message(errno)));
  try {
    child_ = start_process(std::move(arguments), ".", log, ends[1]);
  } catch (const Unsupported&) {
    for (const int end : ends) close(end);
    throw;
  }
  close(ends[1]);
  socket_ = ends[0];
}

Conversation::~Conversation() {
  close(socket_);
  wait_for_process(child_);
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
