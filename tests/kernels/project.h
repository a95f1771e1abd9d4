#pragma once

#include <cstdlib>

#include "core/files.h"
#include "device/nvcc.h"
#include "tests/kernels/trial.h"

namespace tpcheck::test {

// A folder with a program and its sources.
class Project {
 public:
  std::filesystem::path path(const std::string& name) const { return folder_.path() / name; }
  void add(const std::string& name, const std::string& text) const { write_file(path(name), text); }
  // Adds k.cu, and k.ptx, which saves compiling it where the PTX tells enough.
  void add_kernels(const std::string& text) const {
    add("k.cu", text);
    add("k.ptx", Nvcc({path("k.cu")}, path(""), ptx::Architecture::Sm80).compile().ptx);
  }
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

// Sets a variable of the environment while it lives.
class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value.c_str(), 1);
  }
  ~Variable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

inline void check_starts(const std::string& text, const std::string& place, const std::string& cause) {
  CAPTURE(text, place, cause);
  CHECK((text.starts_with(place) && contains(text, cause)));
}

}  // namespace tpcheck::test
