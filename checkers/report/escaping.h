#pragma once

#include <string>
#include <string_view>

// Text from the user's files, made safe to show.
namespace tpcheck {

// `text` with its control characters, except tabs and newlines, made visible and harmless.
std::string printable(std::string_view text);

// `printable`, and also valid UTF-8 that XML may hold.
std::string well_formed(std::string_view text);
// That, as the text or an attribute of an element.
std::string as_markup(std::string_view text);

}  // namespace tpcheck
