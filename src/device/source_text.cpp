#include "device/source_text.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/files.h"
#include "core/stray_text.h"

namespace tpcheck {

void require_source_file(const Source& source) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(source.path, ignored))
    throw InputError(source.location, "there is no file " + source.path.string());
}

std::string read_source(const std::filesystem::path& path) {
  std::string text = read_file(path);
  if (const auto cause = wrong_encoding(text)) throw InputError({path.lexically_normal().string()}, *cause);
  for (size_t at = text.find('\r'); at != std::string::npos; at = text.find('\r', at + 1)) {
    if (text[at + 1] != '\n') text[at] = '\n';
  }
  return text;
}

std::shared_ptr<const ptx::Module> parse_compiled(std::string text, std::string_view compiler, const Location& where) {
  try {
    return std::make_shared<const ptx::Module>(std::move(text), "");
  } catch (const LocatedError& error) {
    throw Unsupported(where, fmt::format("cannot read line {} of the PTX that {} made: {}", error.location.line,
                                         compiler, error.what()));
  }
}

}  // namespace tpcheck
