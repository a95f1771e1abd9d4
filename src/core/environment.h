#pragma once

#include <string>

#include "core/error.h"

namespace tpcheck {

// Replaces $NAME and ${NAME}. Throws InputError, at `where`, for a variable that is not set.
std::string expand_variables(const std::string& text, const Location& where);

}  // namespace tpcheck
