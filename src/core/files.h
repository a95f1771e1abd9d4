#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace tpcheck {

// The functions throw InputError, naming the file and the cause.

// Refuses more than `most_bytes`, from a pipe or a device too, with "KIND is limited to 1 GiB".
std::string read_file(const std::filesystem::path& path, std::string_view kind = "a file",
                      int64_t most_bytes = int64_t{1} << 30);

// Makes missing folders. The file appears whole or not at all.
void write_file(const std::filesystem::path& path, std::string_view contents);
void write_file(const std::filesystem::path& path, std::span<const std::string_view> pieces);

// Adds the file that `write` makes to a folder that other processes may add to, and replaces nothing. Returns its name:
// the first of `name(1)`, `name(2)`, ... that is free, or that already has the same contents.
std::filesystem::path add_file(const std::function<std::filesystem::path(int)>& name,
                               const std::function<void(const std::filesystem::path&)>& write);

// A new folder that is removed, with its contents, on destruction.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace tpcheck
