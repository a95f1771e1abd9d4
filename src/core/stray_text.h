#pragma once

#include <optional>
#include <string>
#include <string_view>

// What editors, word processors and web pages put into text whose syntax is ASCII.
namespace tpcheck {

// "the file is UTF-16 or binary: ...", if a file that begins so is.
std::optional<std::string> wrong_encoding(std::string_view file);

// Names the first character, and what to write for it, unless it is printable ASCII or a blank.
std::optional<std::string> stray_character(std::string_view text);
// The same as the end of a message: "; this is ...", or nothing.
std::string stray_remark(std::string_view text);

}  // namespace tpcheck
