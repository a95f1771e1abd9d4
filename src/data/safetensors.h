#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "data/tensor.h"

namespace tpcheck {

struct TensorFile {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata;
  std::map<std::string, std::string> unreadable;  // Name and dtype of each tensor whose dtype is no Scalar.
};

// Maps the file: only the tensors that are used are read. Throws InputError for a malformed or truncated file.
TensorFile read_safetensors(const std::filesystem::path& path);

// tf32 is written as F32, and an encoded tensor as its U8 bytes.
void write_safetensors(const std::filesystem::path& path, const TensorFile& file);

}  // namespace tpcheck
