#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tpcheck {

// Keeps what a compiler made, for as long as the files that it read have the same contents. Several processes may share
// the folder. One that cannot be read or written only costs time.
class CompileCache {
 public:
  struct Product {
    std::string contents;
    // Each file that was read, and any whose absence mattered. Relative paths start from `base`.
    std::vector<std::filesystem::path> inputs;
  };

  // In $TPCHECK_CACHE, else $XDG_CACHE_HOME/tpcheck, else ~/.cache/tpcheck. An empty $TPCHECK_CACHE keeps nothing.
  CompileCache();
  // Past `most_bytes`, the entries that have gone unused for longest are removed.
  explicit CompileCache(std::filesystem::path folder, uintmax_t most_bytes = uintmax_t{1} << 30)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  // `key` says all else that the result depends on: the compiler, its version and its arguments.
  std::string get(const std::string& key, const std::filesystem::path& base,
                  const std::function<Product()>& compile) const;

 private:
  std::filesystem::path file_for(const std::string& key) const;
  std::optional<std::string> load(const std::string& key) const;
  void store(const std::string& key, const std::string& value) const;
  void trim() const;

  std::filesystem::path folder_;
  uintmax_t most_bytes_;
};

}  // namespace tpcheck
