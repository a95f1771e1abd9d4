#include "core/files.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>

#include "core/error.h"

namespace tpcheck {
namespace fs = std::filesystem;
namespace {

std::error_code last_error() { return {errno, std::generic_category()}; }

std::error_code write_in_place(const fs::path& path, std::string_view contents) {
  std::ofstream file(path, std::ios::binary);
  file.write(contents.data(), static_cast<std::streamsize>(contents.size()));
  file.close();
  return file ? std::error_code() : last_error();
}

}  // namespace

std::string read_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw InputError({path.string()}, "cannot read the file: " + last_error().message());
  if (fs::is_directory(path)) throw InputError({path.string()}, "this is a folder, not a file");
  std::ostringstream contents;
  contents << file.rdbuf();
  return std::move(contents).str();
}

void write_file(const fs::path& path, std::string_view contents) {
  std::error_code error;
  std::error_code ignored;
  if (const auto status = fs::symlink_status(path, ignored); fs::exists(status) && !fs::is_regular_file(status)) {
    error = write_in_place(path, contents);  // Renaming would replace a link, pipe or device such as /dev/stdout.
  } else {
    const fs::path partial = fmt::format("{}.{}.partial", path.string(), getpid());
    if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
    if (!error) error = write_in_place(partial, contents);
    if (!error) fs::rename(partial, path, error);
    if (error) fs::remove(partial, ignored);
  }
  if (error) throw InputError({path.string()}, "cannot write the file: " + error.message());
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = (fs::temp_directory_path() / "tpcheck-XXXXXX").string();
  if (mkdtemp(pattern.data()) == nullptr)
    throw InputError({pattern}, "cannot make a folder: " + last_error().message());
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace tpcheck
