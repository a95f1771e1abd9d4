#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>

#include "data/mapped_file.h"
#include "data/tensor.h"

namespace tpcheck {

// A tensor of a checkpoint, whose bytes nothing has touched yet.
struct StoredTensor {
  Shape shape;  // Of its values, row-major.
  std::optional<BlockFormat> blocks;
  Tensor bytes;  // A view of the file: the values, or the blocks as U8.

  std::string_view type_name() const { return blocks ? name_of(*blocks) : name_of(bytes.type()); }
};

// By key. A value that is not one number is empty.
using Metadata = std::map<std::string, std::optional<double>>;

// By key, the values that are short strings. Of a config.json also lists of numbers, as JSON.
using TextMetadata = std::map<std::string, std::string>;
inline constexpr size_t kLongestWord = 256;

// What the header of one file says.
struct Catalog {
  struct Fault {
    std::string cause;      // Why the tensor cannot be read, which matters only if it is used,
    bool past_end = false;  // unless bytes are missing: they may be missing from anywhere in the file.
    bool is_unknown_type = false;
  };
  using Entry = std::variant<StoredTensor, Fault>;

  void add(const std::string& name, Entry entry);

  std::map<std::string, Entry> tensors;
  std::optional<std::string> damage;  // Why no tensor of the file can be trusted.
  Metadata metadata;
  TextMetadata words;
};

// Each reads a file's header, and throws InputError if that is malformed or truncated.
Catalog safetensors_catalog(const MappedFile& file);
Catalog gguf_catalog(const MappedFile& file);  // Of version 2 or 3.

// Of a tensor of `size` bytes in a file with `data_size` bytes after its header.
Catalog::Fault past_the_end(uint64_t offset, uint64_t size, uint64_t data_size);

}  // namespace tpcheck
