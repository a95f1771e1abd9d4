#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/files.h"
#include "program/program.h"

namespace tpcheck::test {

// The project's files of one kind below a folder of its tree, in a fixed order.
inline std::vector<std::filesystem::path> project_files(const std::string& folder, const std::string& extension) {
  namespace fs = std::filesystem;
  std::vector<fs::path> paths;
  for (const auto& entry : fs::recursive_directory_iterator(fs::path(TPCHECK_SOURCE_DIR) / folder)) {
    if (entry.path().extension() == extension) paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

inline Sizes least_sizes(const Program& program) {
  Sizes sizes;
  for (const Dim& dim : program.dims) sizes.push_back(dim.size(0));
  return sizes;
}

// Gives one input to several readers. It is bad input only if each of them refuses it.
inline void read_as_any(std::initializer_list<std::function<void()>> readers) {
  size_t refusals = 0;
  for (const auto& reader : readers) {
    try {
      reader();
    } catch (const LocatedError&) {
      if (++refusals == readers.size()) throw;
    }
  }
}

// Keeps a fuzzer from naming a file outside its folder.
inline void refuse_any(std::string_view input, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    if (input.find(part) != std::string_view::npos) throw InputError({}, "the input might name a file elsewhere");
  }
}

}  // namespace tpcheck::test
