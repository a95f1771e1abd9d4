#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tpcheck {

// Both throw InputError, naming the file and the cause.
std::string read_file(const std::filesystem::path& path);
// Makes missing folders. The file appears whole or not at all.
void write_file(const std::filesystem::path& path, std::string_view contents);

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
