#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace tpcheck {

// Lines and columns count from 1; 0 means unknown.
struct Location {
  std::string file;
  int line = 0;
  int column = 0;
};

// "FILE:LINE", or as much of it as is known.
std::string to_string(const Location& location);

// A problem that has a place in one of the user's files. `what()` is the cause alone.
class LocatedError : public std::runtime_error {
 public:
  LocatedError(Location where, const std::string& cause) : std::runtime_error(cause), location(std::move(where)) {}
  Location location;
};

// Bad usage or bad input: the verdict is `error`.
class InputError : public LocatedError {
 public:
  using LocatedError::LocatedError;
};

// Valid input that is out of tpcheck's reach: the verdict is `undecided`.
class Unsupported : public LocatedError {
 public:
  using LocatedError::LocatedError;
};

// Throws std::logic_error: a fault of tpcheck's own.
[[noreturn]] void broken_invariant(const char* condition, const char* file, int line);

}  // namespace tpcheck

// Stays on in release builds.
#define TPCHECK_ASSERT(condition) \
  ((condition) ? static_cast<void>(0) : ::tpcheck::broken_invariant(#condition, __FILE_NAME__, __LINE__))
#define TPCHECK_UNREACHABLE() ::tpcheck::broken_invariant("unreachable", __FILE_NAME__, __LINE__)
