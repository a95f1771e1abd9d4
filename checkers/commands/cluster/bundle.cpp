#include "checkers/commands/cluster/bundle.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/crc.hpp>
#include <fstream>
#include <set>

#include "core/error.h"

namespace tpcheck::cluster {
namespace {

namespace fs = std::filesystem;

// Every task would otherwise read a whole checkpoint.
constexpr uintmax_t kSamples = 1024;
constexpr uintmax_t kSampleBytes = 4096;

// The size, and a checksum of evenly spaced samples, which cover a small file. Empty if it cannot be read.
std::string digest_of(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  std::ifstream file(path, std::ios::binary);
  if (error) return "";
  boost::crc_32_type checksum;
  std::array<char, kSampleBytes> sample;
  for (uintmax_t start = 0; start < size; start += std::max(size / kSamples, kSampleBytes)) {
    const uintmax_t count = std::min(kSampleBytes, size - start);
    file.seekg(static_cast<std::streamoff>(start)).read(sample.data(), static_cast<std::streamsize>(count));
    checksum.process_bytes(sample.data(), file.gcount());
  }
  return file ? fmt::format("{} {:08x}", size, checksum()) : "";
}

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

Bundle bundle_of(const std::vector<fs::path>& files, int64_t most_bytes) {
  std::set<std::pair<uintmax_t, std::string>> by_size;
  for (const fs::path& file : files) {
    std::error_code error;
    if (const uintmax_t size = fs::file_size(file, error); !error) by_size.emplace(size, fs::absolute(file));
  }
  Bundle bundle = {fs::current_path()};
  for (const auto& [size, path] : by_size) {
    most_bytes -= static_cast<int64_t>(size);
    bundle.files.push_back(
        {path, digest_of(path), most_bytes >= 0 ? std::optional(read_file(path, "a file", INT64_MAX)) : std::nullopt});
  }
  return bundle;
}

Mirror::Mirror(Bundle bundle)
    : bundle_(std::move(bundle)),
      absolute_(fs::canonical(folder_.path()) / "root"),
      relative_(absolute_.parent_path() / "from") {
  fs::create_directories(place_for(bundle_.working_folder));
  fs::create_directory_symlink(absolute_, relative_);
  for (Bundle::File& file : bundle_.files) {
    // In a/../b, a must exist.
    fs::path folder;
    for (const fs::path& part : fs::path(file.path).parent_path()) fs::create_directories(place_for(folder /= part));
    const fs::path place = place_for(file.path);
    if (fs::exists(place)) continue;  // It has two spellings.
    if (file.contents) {
      write_file(place, *std::exchange(file.contents, std::nullopt));
    } else {
      const fs::path own = fs::path(file.path).lexically_normal();
      require_own(own);
      fs::create_symlink(own, place);
    }
  }
}

fs::path Mirror::place_for(const fs::path& path) const { return absolute_ / path.lexically_normal().relative_path(); }

fs::path Mirror::path_of(const fs::path& path) const {
  const fs::path whole = bundle_.working_folder / path;
  // Above the root is the root.
  if (const fs::path inner = whole.relative_path().lexically_normal(); !inner.empty() && *inner.begin() == "..")
    return place_for(whole);
  return (path.is_absolute() ? absolute_ : relative_) / whole.relative_path();
}

std::string Mirror::for_driver(std::string text) const {
  if (text.find(absolute_.parent_path().string()) == std::string::npos) return text;
  fs::path folder = relative_;
  for (const fs::path& part : fs::path(bundle_.working_folder).relative_path()) folder /= part;
  for (std::string way_up; folder != relative_.parent_path(); folder = folder.parent_path(), way_up += "../")
    boost::replace_all(text, folder.string() + "/", way_up);
  return boost::replace_all_copy(text, absolute_.string(), "");
}

void Mirror::require_own(const fs::path& file) const {
  if (for_driver(file) != file.string()) return;
  const std::string digest = digest_of(file);
  const auto is_it = [&](const Bundle::File& other) {
    return other.digest == digest && fs::path(other.path).filename() == file.filename();
  };
  if (!digest.empty() && std::ranges::any_of(bundle_.files, is_it)) return;
  throw InputError(
      {file.string()},
      fmt::format("the worker on {} {}. A file must be at the same path there if it is beyond "
                  "`shipped_bytes`, or if a program names it by an absolute path",
                  host_name(), digest.empty() ? "cannot read this file" : "has another file of this name"));
}

}  // namespace tpcheck::cluster
