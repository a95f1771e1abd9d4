#include "cli/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include "checkers/report/report.h"

namespace tpcheck {

void show_progress(const std::string& text) {
  // Wrapping is off while the line is written, so that a long one can still be erased.
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\x1b[K\x1b[?7l{}\x1b[?7h", printable(text));
}

}  // namespace tpcheck
