#pragma once

#include <string_view>

#include "core/error.h"

namespace tpcheck {

// Where a word of the language stands.
enum class Place { Trailer, Launch, SourceFile };

// Throws Unsupported if `word`, in that place, belongs to a part of the language that is not built.
void refuse_unbuilt(Place place, std::string_view word, const Location& location);

}  // namespace tpcheck
