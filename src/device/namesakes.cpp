#include "device/namesakes.h"

#include <fstream>
#include <set>
#include <string>
#include <string_view>

namespace tpcheck {
namespace fs = std::filesystem;
namespace {

std::set<fs::path> names_within(const std::vector<fs::path>& folders, const std::vector<fs::path>& files) {
  std::set<fs::path> names;
  for (const fs::path& file : files) {
    for (const fs::path& folder : folders) {
      const fs::path name = file.lexically_normal().lexically_relative(folder.lexically_normal());
      if (!name.empty() && *name.begin() != "..") names.insert(name);
    }
  }
  return names;
}

// What a file may include in quotes. A macro may stand for any of `known`.
std::set<fs::path> quoted_includes(const fs::path& file, const std::set<fs::path>& known) {
  constexpr std::string_view kWord = "include";
  std::set<fs::path> names;
  std::ifstream text(file);
  for (std::string line; std::getline(text, line);) {
    const size_t word = line.find(kWord);
    const size_t open = word == std::string::npos ? word : line.find_first_not_of(" \t", word + kWord.size());
    if (open == std::string::npos || line[open] == '<') continue;
    if (line[open] == '"') {
      names.insert(line.substr(open + 1, line.find('"', open + 1) - open - 1));
    } else if (line.find_first_not_of("# \t") == word && line.find('#') < word) {
      names.insert(known.begin(), known.end());
    }
  }
  return names;
}

}  // namespace

std::vector<fs::path> with_namesakes(const std::vector<fs::path>& files, const std::vector<fs::path>& folders,
                                     const fs::path& base) {
  std::set<fs::path> all(files.begin(), files.end());
  const std::set<fs::path> names = names_within(folders, files);
  for (const fs::path& folder : folders) {
    for (const fs::path& name : names) all.insert(folder / name);
  }
  // `#include "name"` looks beside its own file first.
  std::error_code ignored;
  for (const fs::path& file : files) {
    if (!fs::is_regular_file(base / file, ignored)) continue;
    for (const fs::path& name : quoted_includes(base / file, names)) {
      if (!fs::exists(base / file.parent_path() / name, ignored)) all.insert(file.parent_path() / name);
    }
  }
  return {all.begin(), all.end()};
}

}  // namespace tpcheck
