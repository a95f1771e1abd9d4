#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/files.h"

// The driver's files on a worker.
namespace tpcheck::cluster {

std::string host_name();

struct Bundle {
  struct File {
    std::string path;  // From the driver's root.
    std::string digest;
    std::optional<std::string> contents;
  };
  std::string working_folder;
  std::vector<File> files;
};

// The smallest files come with their contents, up to `most_bytes` in all.
Bundle bundle_of(const std::vector<std::filesystem::path>& files, int64_t most_bytes);

// A temporary folder that is laid out as the driver's root is, so that relative paths mean the same.
class Mirror {
 public:
  // A file without contents becomes a link to the worker's own, after `require_own`.
  explicit Mirror(Bundle bundle);

  // Where the path of the driver is here.
  std::filesystem::path path_of(const std::filesystem::path& path) const;
  // With each of those paths as the driver spells it.
  std::string for_driver(std::string text) const;

  // Throws InputError unless the file is in the mirror, or is equal to one of the driver's.
  void require_own(const std::filesystem::path& file) const;

 private:
  std::filesystem::path place_for(const std::filesystem::path& path) const;

  Bundle bundle_;
  TemporaryFolder folder_;
  // Two names for the root, by which a path remembers whether the driver's was absolute.
  std::filesystem::path absolute_;
  std::filesystem::path relative_;
};

}  // namespace tpcheck::cluster
