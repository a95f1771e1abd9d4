#include "device/source_text.h"

#include "core/error.h"
#include "core/files.h"
#include "core/stray_text.h"

namespace tpcheck {

std::string read_source(const std::filesystem::path& path) {
  std::string text = read_file(path);
  if (const auto cause = wrong_encoding(text)) throw InputError({path.lexically_normal().string()}, *cause);
  for (size_t at = text.find('\r'); at != std::string::npos; at = text.find('\r', at + 1)) {
    if (text[at + 1] != '\n') text[at] = '\n';
  }
  return text;
}

}  // namespace tpcheck
