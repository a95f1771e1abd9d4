#pragma once

#include <functional>

#include "checkers/audit/weights.h"

namespace tpcheck::auditing {

// The types in which a run has the weights.
struct Precision {
  // By ggml's name. Any other tensor is as stored, as are blocks that keep their type.
  std::map<std::string, StorageType> types;
  bool half_record = false;
};

// A checkpoint as one of the programs in models/ sees it.
class Model {
 public:
  // Both must outlive it; `original` may be null. Throws Unsupported, with the reason, if no program describes it.
  Model(const Weights& weights, const Weights* original);

  // The tensor that holds this one's values: the embedding, for an output matrix that is tied to it.
  const std::string& holder_of(const std::string& name) const;
  const Weight& weight(const std::string& name) const { return *weights_.find(holder_of(name)); }
  // In ggml's layout.
  Shape shape(const std::string& name) const;
  // Whether it is one that llama.cpp would quantize.
  bool is_matrix(const std::string& name) const;
  StorageType type(const std::string& name, const Precision& precision) const;
  int64_t bytes(const Precision& precision) const;
  // Matrices in this type, and the rest in the same or, beside a block format, in f32.
  Precision all_in(const StorageType& type) const;

  // Picks some of a tensor's rows, or all.
  using Selection = std::function<StoredTensor(const StoredTensor&)>;
  // What the reference has, and what the kernels have.
  StoredTensor ideal(const std::string& name, const Selection& selection = std::identity()) const;
  StoredTensor served(const std::string& name, const Precision& precision,
                      const Selection& selection = std::identity()) const;
  // Lets the files' pages of it leave memory.
  void release(const std::string& name) const;

  std::string program;  // A file of models/.
  Metadata metadata;    // With the keys that it reads.
  std::optional<StoredTensor> rope_factors;
  int64_t layers = 0;
  int64_t width = 0;
  int64_t vocabulary = 0;
  int64_t most_tokens = 0;
  std::vector<std::string> names;  // Of the tensors that the program must read.

 private:
  void describe_gpt2();
  void describe_llama();
  void scale_rope(double base, int64_t depth);
  const Weight* original_of(const std::string& name) const;

  const Weights& weights_;
  const Weights* original_;
};

}  // namespace tpcheck::auditing
