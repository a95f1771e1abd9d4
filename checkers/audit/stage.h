#pragma once

#include "checkers/audit/model.h"
#include "checkers/rules/plan.h"
#include "device/target.h"
#include "numeric/enclosure.h"
#include "reference/grid.h"

// A model runs one function of its program at a time, so that memory does not grow with its depth.
namespace tpcheck::auditing {

// A model on some tokens and a target.
struct Setup {
  const Model& model;
  std::vector<int64_t> tokens;
  std::function<std::unique_ptr<Target>(const Program&)> target_for;
  std::function<Plan(const Program&)> plan_for;
  std::function<void(const std::string&)> progress;
  uint64_t seed = 0;
};

// One call on the hidden state x, of [tokens, width].
struct Call {
  std::string name;  // "blk.3"
  std::string expression;
  std::vector<std::string> tensors;
  std::optional<std::pair<int64_t, int64_t>> rows;  // Of the output matrix: the first, and how many.
};

// From the embedding to the last norm, and the parts of the logits. Throws Unsupported for a tensor that is in none.
std::vector<Call> body_of(const Model& model);
std::vector<Call> head_of(const Model& model);

// The embedding's rows of the tokens, in F32.
Tensor embedded(const Setup& setup, const Precision& precision);

class Stage {
 public:
  using Values = std::map<NodeId, Tensor>;

  // Throws Unsupported if the tensors do not fit the program.
  Stage(const Setup& setup, const Precision& precision, const Call& call);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage();

  // The values that the kernels leave, and those of the leaves.
  Values run(const Tensor& x, Detail detail) const;
  // The ideal result for each of some inputs.
  std::vector<Grid<Enclosure>> ideals(const std::vector<Grid<Enclosure>>& inputs) const;

  // Of a Leaf with weights, or of its Transpose: ggml's name. Otherwise null.
  const std::string* weight_at(NodeId node) const;
  // What the kernels and the reference have of a weight.
  const StoredTensor& served(const std::string& name) const {
    return std::get<StoredTensor>(catalog_->tensors.at(name));
  }
  const StoredTensor& ideal(const std::string& name) const { return ideals_.at(name); }
  // "blk.3.q", for the first of the function's own tensors that the node leads to.
  std::string name_of(NodeId node) const;
  // The function's own tensors, and its result.
  std::vector<int> activations() const;

  Program program;
  int input = 0;  // Into its tensors.
  NodeId output = 0;

 private:
  const Setup& setup_;
  Call call_;
  std::shared_ptr<Catalog> catalog_;
  std::map<std::string, StoredTensor> ideals_;
};

}  // namespace tpcheck::auditing
