#include "checkers/commands/discovery.h"

#include <algorithm>

#include "core/error.h"
#include "program/libraries.h"

namespace tpcheck {

namespace fs = std::filesystem;

std::vector<fs::path> files_below(const fs::path& folder, const std::string& extension) {
  std::vector<fs::path> files;
  std::error_code error;
  std::error_code ignored;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (fs::exists(entry->path() / ".tpcheck-skip", ignored)) entry.disable_recursion_pending();
    if (entry->path().extension() == extension && !entry->is_directory()) files.push_back(entry->path());
  }
  if (error) throw InputError({folder.string()}, "cannot read the folder: " + error.message());
  std::sort(files.begin(), files.end());
  return files;
}

std::vector<fs::path> programs_at(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return {path};
  std::vector<fs::path> files = files_below(path, ".tp");
  if (files.empty()) throw InputError({path.string()}, "there is no .tp file in this folder");
  drop_libraries(files);
  if (files.empty())
    throw InputError({path.string()}, "the .tp files in this folder are libraries, and none is a program");
  return files;
}

}  // namespace tpcheck
