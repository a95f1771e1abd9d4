#include "cli/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>

#include "checkers/report/report.h"

namespace tpcheck {

void show_progress(const std::string& text) {
  // Wrapping is off while the line is written, so that a long one can still be erased.
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\x1b[K\x1b[?7l{}\x1b[?7h", printable(text));
}

void show_or_log_progress(const std::string& text) {
  if (isatty(STDERR_FILENO) != 0) return show_progress(text);
  // Ever further apart, so that a long campaign leaves a short log.
  static const auto start = std::chrono::steady_clock::now();
  static std::chrono::steady_clock::duration next = std::chrono::seconds(2);
  const auto elapsed = std::chrono::steady_clock::now() - start;
  if (elapsed < next) return;
  next = elapsed + std::min<std::chrono::steady_clock::duration>(elapsed, std::chrono::minutes(1));
  fmt::print(stderr, "{}\n", printable(text));
}

}  // namespace tpcheck
