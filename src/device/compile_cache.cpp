#include "device/compile_cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "core/error.h"
#include "core/files.h"

namespace tpcheck {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kExtension = ".compiled";

fs::path usual_folder() {
  if (const char* own = std::getenv("TPCHECK_CACHE")) return own;
  if (const char* caches = std::getenv("XDG_CACHE_HOME"); caches != nullptr && *caches == '/')
    return fs::path(caches) / "tpcheck";
  const char* home = std::getenv("HOME");
  return home != nullptr && *home != 0 ? fs::path(home) / ".cache" / "tpcheck" : fs::path();
}

std::string digest(std::string_view text) { return fmt::format("{:016x}", std::hash<std::string_view>()(text)); }

std::optional<std::string> contents_of(const fs::path& file) {
  try {
    if (std::error_code ignored; fs::is_regular_file(file, ignored)) return read_file(file);
  } catch (const InputError&) {
    // Such a file is as good as absent.
  }
  return std::nullopt;
}

// `names` has a file on each line.
std::string state_of(const std::string& names, const fs::path& base) {
  std::string state;
  std::istringstream lines(names);
  for (std::string name; std::getline(lines, name);) {
    const std::optional<std::string> contents = contents_of(base / name);
    state += fmt::format("\n{} {}", name, contents ? digest(*contents) : "absent");
  }
  return "\n" + digest(state);
}

}  // namespace

CompileCache::CompileCache() : CompileCache(usual_folder()) {}

// One entry lists the inputs that were last read under the key, and another has the product of their present contents.
std::string CompileCache::get(const std::string& key, const fs::path& base,
                              const std::function<Product()>& compile) const {
  if (folder_.empty()) return compile().contents;
  if (const std::optional<std::string> names = load(key)) {
    if (std::optional<std::string> known = load(key + state_of(*names, base))) return std::move(*known);
  }
  const fs::file_time_type start = fs::file_time_type::clock::now();
  Product product = compile();
  std::string names;
  for (const fs::path& input : product.inputs) names += input.string() + "\n";
  const std::string state = state_of(names, base);
  // The compiler may have read the earlier contents of a file that has changed since it started.
  const auto is_doubtful = [&](const fs::path& input) {
    std::error_code ignored;
    const fs::file_time_type changed = fs::last_write_time(base / input, ignored);
    return (changed >= start && changed <= fs::file_time_type::clock::now()) ||
           input.string().find('\n') != std::string::npos;
  };
  if (std::ranges::none_of(product.inputs, is_doubtful)) {
    store(key + state, product.contents);
    store(key, names);
    trim();
  }
  return std::move(product.contents);
}

fs::path CompileCache::file_for(const std::string& key) const {
  return folder_ / fmt::format("{}{}", digest(key), kExtension);
}

// A file has its whole key, the digest of its value, and the value.
std::optional<std::string> CompileCache::load(const std::string& key) const {
  const fs::path file = file_for(key);
  const std::optional<std::string> text = contents_of(file);
  const size_t start = key.size() + digest("").size();
  if (!text || text->size() < start) return std::nullopt;
  std::string value = text->substr(start);
  if (!text->starts_with(key + digest(value))) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
  return value;
}

void CompileCache::store(const std::string& key, const std::string& value) const {
  try {
    write_file(file_for(key), key + digest(value) + value);
  } catch (const InputError&) {
    // The disk is full or read-only, and the next run compiles again.
  }
}

void CompileCache::trim() const {
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    // What an interrupted write left has more after the extension.
    if (entry->path().filename().string().find(kExtension) != digest("").size()) continue;
    std::error_code gone;
    const uintmax_t bytes = entry->file_size(gone);
    if (!gone) files.emplace_back(entry->last_write_time(gone), bytes, entry->path());
  }
  std::ranges::sort(files, std::greater());
  uintmax_t kept = 0;
  for (const auto& [time, bytes, path] : files) {
    kept += bytes;
    if (kept > most_bytes_) fs::remove(path, error);
  }
}

}  // namespace tpcheck
