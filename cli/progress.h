#pragma once

#include <string>

namespace tpcheck {

// Rewrites one line of standard error, if that is a terminal. Empty text clears it.
void show_progress(const std::string& text);
// Where standard error is no terminal, this writes a line every few seconds.
void show_or_log_progress(const std::string& text);

}  // namespace tpcheck
