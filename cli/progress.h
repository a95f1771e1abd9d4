#pragma once

#include <string>

namespace tpcheck {

// Rewrites one line of standard error, if that is a terminal. Empty text clears it.
void show_progress(const std::string& text);

}  // namespace tpcheck
