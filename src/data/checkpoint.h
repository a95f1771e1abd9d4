#pragma once

#include <filesystem>
#include <vector>

#include "data/catalog.h"

namespace tpcheck {

// The tensors of a model, in one file or several. A shard is opened when a tensor is first looked for in it.
// Every function throws InputError, whose cause names any file but the one that was given.
class Checkpoint {
 public:
  // A GGUF file, any part of a split one, a safetensors file, an index of safetensors files, or a folder with one of
  // those. They are told apart by their contents.
  explicit Checkpoint(const std::filesystem::path& path);
  // Tensors that are in memory, as if they were a GGUF file of this name.
  Checkpoint(const std::filesystem::path& name, Catalog catalog)
      : path_(name), is_gguf_(true), shards_{{name, std::move(catalog)}} {}

  // Empty if there is no tensor of that name.
  std::optional<StoredTensor> find(const std::string& name);
  // Complete once `find` has found nothing.
  std::vector<std::string> names() const;
  // Opens every shard, so that `names` is complete.
  void open_all();
  // Why a tensor of an open shard cannot be read, if that is only for its type.
  std::optional<std::string> unknown_type(const std::string& name) const;
  // GGUF's own; for safetensors the config.json beside it, where a dot joins nested keys.
  const Metadata& metadata() { return described().metadata; }
  const TextMetadata& words() { return described().words; }

  // Its files, whether they have been opened or not.
  std::vector<std::filesystem::path> files() const;
  bool is_gguf() const { return is_gguf_; }
  // ggml writes a shape without its leading ones.
  bool omits_leading_ones() const { return is_gguf_; }

 private:
  struct Shard {
    std::filesystem::path path;  // Empty for a part whose name cannot be told.
    std::optional<Catalog> catalog;
  };

  void read_gguf(const MappedFile& file);
  void read_index(const MappedFile& file);
  const Catalog& open(size_t shard);
  const Catalog& described();
  std::filesystem::path config_path() const { return path_.parent_path() / "config.json"; }

  std::filesystem::path path_;
  bool is_gguf_ = false;
  std::vector<Shard> shards_;
  std::optional<std::map<std::string, size_t>> index_;  // The shard of each tensor.
  std::optional<Catalog> config_;
};

}  // namespace tpcheck
