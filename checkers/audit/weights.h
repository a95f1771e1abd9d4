#pragma once

#include "checkers/audit/storage.h"
#include "data/checkpoint.h"

namespace tpcheck::auditing {

inline const std::string kEmbedding = "token_embd.weight";
inline const std::string kOutput = "output.weight";

struct Weight {
  std::string name;
  std::string ggml_name;  // Its own, where Hugging Face's is not known.
  StoredTensor stored;    // A view of the file.
};

// All of a checkpoint, under ggml's names.
class Weights {
 public:
  // Throws InputError, at the file, unless each tensor can be read or has a type that is not known.
  explicit Weights(const std::filesystem::path& path);

  const Weight* find(const std::string& ggml_name) const;
  // GGUF's key for this architecture, or config.json's.
  std::optional<double> number(const std::string& of_gguf, std::initializer_list<std::string> of_config) const;
  // The length of a head, if ggml has the members of each rotary pair side by side, and otherwise 0.
  int64_t interleaved_length() const { return interleaved_length_; }
  // Hugging Face has GPT-2's matrices transposed, and the rows of a Llama's q and k in another order.
  bool is_transposed(const Weight& weight) const;
  StoredTensor in_ggml_layout(const Weight& weight, int64_t interleaved_length) const;

  // Lets its pages leave memory, and those of its neighbours, which the kernel maps along with them.
  void release(const Weight& weight) const;

  std::filesystem::path path;
  std::vector<std::filesystem::path> files;
  bool is_gguf = false;
  std::vector<Weight> all;                                      // By name, with numbers in their order.
  std::vector<std::pair<std::string, std::string>> unreadable;  // With the cause.
  Metadata metadata;
  TextMetadata words;
  std::string architecture;  // Empty if it is not stated,
  std::string why_unstated;  // for this reason.

 private:
  int64_t find_interleaved_length() const;

  int64_t interleaved_length_ = 0;
  std::map<std::string, size_t> by_ggml_name_;
  std::map<const std::byte*, const std::byte*> extents_;  // The start and end of each run of adjacent tensors.
};

// The same tensor there; the embedding stands in for an output matrix that is tied to it.
const Weight* counterpart(const Weight& weight, const Weights& original);

}  // namespace tpcheck::auditing
