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

  // Empty if there is no tensor of that name.
  std::optional<StoredTensor> find(const std::string& name);
  // Complete once `find` has found nothing.
  std::vector<std::string> names() const;
  // GGUF's own; for safetensors the config.json beside it, where a dot joins nested keys.
  const Metadata& metadata();

  // Its files, whether they have been opened or not.
  std::vector<std::filesystem::path> files() const;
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
  std::filesystem::path config_path() const { return path_.parent_path() / "config.json"; }

  std::filesystem::path path_;
  bool is_gguf_ = false;
  std::vector<Shard> shards_;
  std::optional<std::map<std::string, size_t>> index_;  // The shard of each tensor.
  std::optional<Metadata> config_;
};

}  // namespace tpcheck
