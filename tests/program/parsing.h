#pragma once

#include <string>

#include "program/parser.h"
#include "tests/support/test.h"

namespace tpcheck::test {

inline Program parse(const std::string& text, const ParseOptions& options = {}) {
  return parse_program(text, "folder/test.tp", options);
}

// "LINE:COLUMN: cause" of the Error that `action` throws.
template <class Error = InputError, class Action>
std::string error_from(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return std::to_string(error.location.line) + ":" + std::to_string(error.location.column) + ": " + error.what();
  }
  return "no error";
}

// Checks that the message begins with `place` and holds `cause`.
template <class Error = InputError>
void check_refused(const std::string& text, const std::string& place, const std::string& cause,
                   const ParseOptions& options = {}) {
  const std::string message = error_from<Error>([&] { parse(text, options); });
  INFO(text.substr(0, 400) << "\n" << message);
  CHECK(message.starts_with(place));
  CHECK(contains(message, cause));
}

}  // namespace tpcheck::test
