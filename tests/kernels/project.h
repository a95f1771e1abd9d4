#pragma once

#include "core/files.h"
#include "tests/kernels/trial.h"

namespace tpcheck::test {

// A folder with a program and its sources.
class Project {
 public:
  std::filesystem::path path(const std::string& name) const { return folder_.path() / name; }
  void add(const std::string& name, const std::string& text) const { write_file(path(name), text); }
  Trial run(const std::string& text) const { return Trial(text, {.path = path("p.tp")}); }

  // "FILE:LINE: cause"
  template <class Error = InputError>
  std::string error(const std::string& text) const {
    try {
      run(text);
    } catch (const Error& error) {
      const std::filesystem::path file = std::filesystem::path(error.location.file).lexically_relative(folder_.path());
      return fmt::format("{}:{}: {}", file.string(), error.location.line, error.what());
    }
    return "no error";
  }

 private:
  TemporaryFolder folder_;
};

}  // namespace tpcheck::test
