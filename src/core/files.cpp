#include "core/files.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <random>
#include <system_error>

#include "core/byte_size.h"
#include "core/error.h"

namespace tpcheck {
namespace fs = std::filesystem;
namespace {

constexpr int kMostLinks = 40;  // As Linux follows.

std::error_code last_error() { return {errno, std::generic_category()}; }

[[noreturn]] void cannot_write(const fs::path& path, const std::error_code& error) {
  throw InputError({path.string()}, "cannot write the file: " + error.message());
}

std::error_code write_in_place(const fs::path& path, std::span<const std::string_view> pieces) {
  std::ofstream file(path, std::ios::binary);
  for (const std::string_view piece : pieces) file.write(piece.data(), static_cast<std::streamsize>(piece.size()));
  file.close();
  return file ? std::error_code() : last_error();
}

// A name beside `path`, whose file is removed on destruction. It is random, as a process's id is shared by its threads
// and by other containers.
struct PartialFile {
  explicit PartialFile(const fs::path& beside) {
    std::random_device random;
    path = fmt::format("{}.{:08x}{:08x}.partial", beside.string(), random(), random());
  }
  PartialFile(const PartialFile&) = delete;
  ~PartialFile() {
    std::error_code ignored;
    fs::remove(path, ignored);
  }

  fs::path path;
};

// Where the links lead. One in /proc, as behind /dev/stdout, stands for an open file and not for its name, so it stays.
fs::path behind_links(fs::path path) {
  std::error_code ignored;
  for (int link = 0; link < kMostLinks && fs::is_symlink(path, ignored); ++link) {
    if (fs::canonical(path.parent_path(), ignored).string().starts_with("/proc/")) break;
    path = path.parent_path() / fs::read_symlink(path, ignored);
  }
  return path;
}

bool have_same_contents(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  if (!fs::is_regular_file(a, ignored) || fs::file_size(a, ignored) != fs::file_size(b, ignored)) return false;
  std::ifstream first(a, std::ios::binary);
  std::ifstream second(b, std::ios::binary);
  using Bytes = std::istreambuf_iterator<char>;
  return std::equal(Bytes(first), Bytes(), Bytes(second), Bytes());
}

bool is_taken(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

// Only the process that made NAME.lock may give a file that name. Hard links and RENAME_NOREPLACE would do the same in
// one step, but each is missing from some file systems.
bool rename_if_free(const fs::path& from, const fs::path& to) {
  const std::string lock = to.string() + ".lock";
  std::FILE* made = std::fopen(lock.c_str(), "wx");
  if (made == nullptr && errno == EEXIST) return false;
  if (made == nullptr) cannot_write(to, last_error());
  std::fclose(made);
  std::error_code error;
  const bool is_free = !is_taken(to);
  if (is_free) fs::rename(from, to, error);
  std::remove(lock.c_str());
  if (error) cannot_write(to, error);
  return is_free;
}

}  // namespace

std::string read_file(const fs::path& path, std::string_view kind, int64_t most_bytes) {
  const auto fail = [&](const std::string& cause) { throw InputError({path.string()}, cause); };
  const auto require_room = [&](uintmax_t bytes) {
    if (bytes > static_cast<uintmax_t>(most_bytes))
      fail(fmt::format("{} is limited to {}", kind, size_text(most_bytes)));
  };
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot read the file: " + last_error().message());
  if (fs::is_directory(path)) fail("this is a folder, not a file");
  std::string contents;
  std::error_code has_no_size;
  if (const uintmax_t size = fs::file_size(path, has_no_size); !has_no_size) {
    require_room(size);
    contents.reserve(size);
  }
  for (std::array<char, 1 << 16> piece; file;) {
    file.read(piece.data(), piece.size());
    require_room(contents.size() + file.gcount());
    contents.append(piece.data(), file.gcount());
  }
  if (file.bad()) fail("cannot read the file: " + last_error().message());
  return contents;
}

void write_file(const fs::path& path, std::string_view contents) { write_file(path, std::span(&contents, 1)); }

void write_file(const fs::path& path, std::span<const std::string_view> pieces) {
  std::error_code error;
  std::error_code ignored;
  const fs::path target = behind_links(path);
  if (const auto status = fs::symlink_status(target, ignored); fs::exists(status) && !fs::is_regular_file(status)) {
    error = write_in_place(target, pieces);  // Renaming would replace the pipe or device.
  } else {
    const PartialFile partial(target);
    if (target.has_parent_path()) fs::create_directories(target.parent_path(), error);
    if (!error) error = write_in_place(partial.path, pieces);
    if (!error) fs::rename(partial.path, target, error);
  }
  if (error) cannot_write(path, error);
}

fs::path add_file(const std::function<fs::path(int)>& name, const std::function<void(const fs::path&)>& write) {
  const PartialFile partial(name(1));
  try {
    write(partial.path);
  } catch (InputError& error) {
    if (error.location.file == partial.path) error.location.file = name(1);
    throw;
  }
  for (int number = 1;; ++number) {
    fs::path path = name(number);
    if ((!is_taken(path) && rename_if_free(partial.path, path)) || have_same_contents(path, partial.path)) return path;
  }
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
