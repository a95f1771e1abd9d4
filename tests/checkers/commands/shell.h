#pragma once

#include <fmt/core.h>
#include <sys/wait.h>

#include <cstdlib>

#include "tests/checkers/commands/workspace.h"

namespace tpcheck::test {

struct Exit {
  int code;
  std::string output;
};

// A shell command in the workspace.
inline Exit shell(const Workspace& space, const std::string& command) {
  const int status =
      std::system(fmt::format("cd '{}' && {{ {}; }} >log 2>&1", space.path("").string(), command).c_str());
  return {WEXITSTATUS(status), read_file(space.path("log"))};
}

inline Exit call(const Workspace& space, const std::string& arguments) {
  return shell(space, fmt::format("'{}' {}", TPCHECK_PROGRAM, arguments));
}

inline void require_exit(const Exit& exit, int code, const std::vector<std::string>& parts = {}) {
  INFO(exit.output);
  CHECK(exit.code == code);
  for (const std::string& part : parts) CHECK(contains(exit.output, part));
}

}  // namespace tpcheck::test
