#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "program/launch.h"
#include "ptx/executor.h"

namespace tpcheck {

// Throws InputError, at the statement that names it, unless the source is a file.
void require_source_file(const Source& source);

// The text of a kernel's source, in which a lone CR has become a line feed, as it is to nvcc and to Python. Throws
// InputError for a file that cannot be read, or that is UTF-16.
std::string read_source(const std::filesystem::path& path);

// Parses what a compiler made. The compiler accepted the source, so a failure is no fault of the user's: it throws
// Unsupported, at `where`.
std::shared_ptr<const ptx::Module> parse_compiled(std::string text, std::string_view compiler, const Location& where);

}  // namespace tpcheck
