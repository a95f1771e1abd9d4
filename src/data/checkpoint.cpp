#include "data/checkpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/stray_text.h"
#include "data/json_limits.h"

namespace tpcheck {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr size_t kMaxJsonBytes = 100'000'000;
constexpr int kMaxConfigDepth = 8;
constexpr std::string_view kBlankOrMark = " \t\r\n\xef\xbb\xbf";  // Of byte order.
constexpr double kMaxParts = 65535;                               // GGUF counts them in 16 bits.

[[noreturn]] void fail(const fs::path& path, const std::string& cause) { throw InputError({path.string()}, cause); }

// Runs `read`, and puts the file's name into its errors.
template <class Read>
auto naming(std::string_view kind, const fs::path& path, Read read) {
  try {
    return read();
  } catch (const InputError& error) {
    fail(path, fmt::format("its {} {}: {}", kind, path.filename().string(), error.what()));
  }
}

bool starts_as_gguf(const MappedFile& file) { return file.text().starts_with("GGUF"); }

std::string part_suffix(size_t part, size_t count) { return fmt::format("-{:05}-of-{:05}.gguf", part + 1, count); }

bool is_later_part(std::string_view name) {
  const size_t length = part_suffix(0, 1).size();
  const std::string_view suffix = name.substr(name.size() - std::min(length, name.size()));
  return suffix.size() == length && suffix.substr(6, 4) == "-of-" && !suffix.starts_with("-00001");
}

fs::path checkpoint_in(const fs::path& folder) {
  std::error_code error;
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error))
    names.push_back(entry.path().filename().string());
  if (error) fail(folder, "cannot read the folder: " + error.message());
  std::sort(names.begin(), names.end());
  for (const std::string_view ending : {".index.json", ".safetensors", ".gguf"}) {
    std::vector<std::string> found;
    std::copy_if(names.begin(), names.end(), std::back_inserter(found), [&](const std::string& name) {
      return name.ends_with(ending) && !name.ends_with(".bin.index.json") &&
             !(ending == ".gguf" && is_later_part(name));
    });
    if (found.size() > 1)
      fail(folder, fmt::format("the folder has several checkpoints, so name one: {}", fmt::join(found, ", ")));
    if (found.size() == 1) return folder / found[0];
  }
  fail(folder, "the folder has no .gguf, .safetensors or .index.json file");
}

json parse_object(const MappedFile& file) {
  if (file.bytes.size() > kMaxJsonBytes)
    fail(file.path, fmt::format("a JSON file is limited to {} bytes", kMaxJsonBytes));
  if (const auto cause = wrong_encoding(file.text())) fail(file.path, *cause);
  // Python writes these, which JSON lacks, and Mamba's configurations have them.
  std::string text(file.text());
  for (const char* word : {" -Infinity", " Infinity", " NaN"}) boost::replace_all(text, word, " null");
  if (const auto excess = excess_in(text)) fail(file.path, *excess);
  json object = json::parse(text, nullptr, false);
  if (!object.is_object()) fail(file.path, "the file is truncated or malformed: it is not a JSON object");
  return object;
}

void add_keys(const json& object, const std::string& prefix, int depth, Catalog& catalog) {
  for (const auto& item : object.items()) {
    const json& value = item.value();
    std::optional<double>& number = catalog.metadata[prefix + item.key()];
    if (value.is_number()) number = value.get<double>();
    if (value.is_boolean()) number = value.get<bool>() ? 1 : 0;
    if (value.is_string()) catalog.words[prefix + item.key()] = value.get<std::string>().substr(0, kLongestWord);
    if (value.is_array() && std::all_of(value.begin(), value.end(), std::mem_fn(&json::is_number)))
      catalog.words[prefix + item.key()] = value.dump().substr(0, kLongestWord);
    if (value.is_object() && depth < kMaxConfigDepth) add_keys(value, prefix + item.key() + ".", depth + 1, catalog);
  }
}

// Which part a GGUF file is, from 0, and of how many.
std::pair<size_t, size_t> place_in_split(const Catalog& catalog, const fs::path& path) {
  const auto number = [&](const std::string& key) {
    const auto found = catalog.metadata.find(key);
    return found == catalog.metadata.end() ? 0 : found->second.value_or(-1);
  };
  // A merged file has a count of 0.
  const double count = std::max(number("split.count"), 1.0);
  const double part = number("split.no");
  if (!(part >= 0 && part < std::floor(count) && count <= kMaxParts))
    fail(path, fmt::format("malformed GGUF file: it claims to be part {} of {}", part + 1, count));
  return {static_cast<size_t>(part), static_cast<size_t>(count)};
}

}  // namespace

Checkpoint::Checkpoint(const fs::path& path) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(path, ignored);
  path_ = is_folder ? checkpoint_in(path) : path;
  const auto read = [&] {
    const MappedFile file(path_);
    if (starts_as_gguf(file)) return read_gguf(file);
    // A safetensors file begins with a length below 2^32, and JSON has no zero byte.
    if (file.text().substr(4, 4) == std::string(4, '\0')) return shards_.push_back({path_, safetensors_catalog(file)});
    const std::string_view start = file.text().substr(0, 4096);
    if (!start.substr(std::min(start.find_first_not_of(kBlankOrMark), start.size())).starts_with('{'))
      fail(path_, "it is not a GGUF file, not a safetensors file, and not an index of safetensors files");
    read_index(file);
  };
  is_folder ? naming("file", path_, read) : read();
}

void Checkpoint::read_gguf(const MappedFile& file) {
  is_gguf_ = true;
  Catalog catalog = gguf_catalog(file);
  const auto [own, count] = place_in_split(catalog, path_);
  shards_.resize(count);
  const std::string name = path_.string();
  const std::string suffix = part_suffix(own, count);
  for (size_t part = 0; part < count && name.ends_with(suffix); ++part)
    shards_[part].path = name.substr(0, name.size() - suffix.size()) + part_suffix(part, count);
  shards_[own] = {path_, std::move(catalog)};
}

void Checkpoint::read_index(const MappedFile& file) {
  const json index = parse_object(file);
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object() ||
      !std::all_of(map->begin(), map->end(), [](const json& name) { return name.is_string(); }))
    fail(path_, "it is not an index of safetensors files: it has no `weight_map` from tensors to files");
  index_.emplace();
  std::map<std::string, size_t> numbers;
  for (const auto& item : map->items()) {
    const auto [shard, is_new] = numbers.emplace(item.value().get<std::string>(), shards_.size());
    if (is_new) shards_.push_back({path_.parent_path() / shard->first});
    index_->emplace(item.key(), shard->second);
  }
}

const Catalog& Checkpoint::open(size_t shard) {
  Shard& own = shards_[shard];
  if (own.catalog) return *own.catalog;
  if (own.path.empty())
    fail(path_, fmt::format("it is one of {} shards, and the others cannot be found: their names must end like `{}`",
                            shards_.size(), part_suffix(0, shards_.size())));
  std::error_code error;
  if (!fs::exists(own.path, error) && !error)
    fail(own.path, fmt::format("its shard {} is missing", own.path.filename().string()));
  return own.catalog.emplace(naming("shard", own.path, [&] {
    const MappedFile file(own.path);
    if (!is_gguf_) return safetensors_catalog(file);
    if (!starts_as_gguf(file)) fail(own.path, "it is not a GGUF file");
    Catalog catalog = gguf_catalog(file);
    if (const auto place = place_in_split(catalog, own.path); place != std::pair(shard, shards_.size()))
      fail(own.path, fmt::format("it says that it is part {} of {}", place.first + 1, place.second));
    return catalog;
  }));
}

std::optional<StoredTensor> Checkpoint::find(const std::string& name) {
  const auto find_in = [&](const Shard& shard) -> std::optional<StoredTensor> {
    const auto found = shard.catalog->tensors.find(name);
    if (found == shard.catalog->tensors.end()) return std::nullopt;
    const auto tensor = [&] {
      if (const auto* fault = std::get_if<Catalog::Fault>(&found->second)) fail(shard.path, fault->cause);
      if (shard.catalog->damage) fail(shard.path, *shard.catalog->damage);
      return std::get<StoredTensor>(found->second);
    };
    return shard.path == path_ ? tensor() : naming("shard", shard.path, tensor);
  };
  if (index_) {
    const auto listed = index_->find(name);
    if (listed == index_->end()) return std::nullopt;
    open(listed->second);
    const Shard& shard = shards_[listed->second];
    if (auto tensor = find_in(shard)) return tensor;
    fail(shard.path, fmt::format("the index puts it in {}, which has no such tensor", shard.path.filename().string()));
  }
  for (const Shard& shard : shards_) {
    if (auto tensor = shard.catalog ? find_in(shard) : std::nullopt) return tensor;
  }
  // A part that cannot be opened matters only if no other has the tensor.
  std::optional<InputError> unopened;
  for (size_t shard = 0; shard < shards_.size(); ++shard) {
    try {
      open(shard);
    } catch (const InputError& error) {
      if (!unopened) unopened = error;
      continue;
    }
    if (auto tensor = find_in(shards_[shard])) return tensor;
  }
  if (unopened) throw InputError(*unopened);
  return std::nullopt;
}

std::vector<std::string> Checkpoint::names() const {
  std::vector<std::string> names;
  const auto add = [&](const auto& map) {
    for (const auto& entry : map) names.push_back(entry.first);
  };
  if (index_) add(*index_);
  for (const Shard& shard : shards_) {
    if (!index_ && shard.catalog) add(shard.catalog->tensors);
  }
  return names;
}

void Checkpoint::open_all() {
  for (size_t shard = 0; shard < shards_.size(); ++shard) open(shard);
}

std::optional<std::string> Checkpoint::unknown_type(const std::string& name) const {
  for (const Shard& shard : shards_) {
    if (!shard.catalog || !shard.catalog->tensors.contains(name)) continue;
    const auto* fault = std::get_if<Catalog::Fault>(&shard.catalog->tensors.at(name));
    if (fault != nullptr && fault->is_unknown_type) return fault->cause;
  }
  return std::nullopt;
}

const Catalog& Checkpoint::described() {
  if (is_gguf_) return open(0);
  if (config_) return *config_;
  Catalog config;
  add_keys(naming("metadata", config_path(), [&] { return parse_object(MappedFile(config_path())); }), "", 1, config);
  return config_.emplace(std::move(config));
}

std::vector<fs::path> Checkpoint::files() const {
  std::vector<fs::path> files = {path_};
  if (!is_gguf_) files.push_back(config_path());
  for (const Shard& shard : shards_) {
    if (!shard.path.empty() && shard.path != path_) files.push_back(shard.path);
  }
  return files;
}

}  // namespace tpcheck
