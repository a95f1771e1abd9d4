#pragma once

#include <map>
#include <string>

#include "checkers/rules/rules.h"
#include "tests/checkers/rules/emulator.h"

namespace tpcheck::test {

// A program whose last tensor is its output, with the rules applied to it in each of their uses.
class Subject {
 public:
  explicit Subject(const std::string& text, Kernels kernels = Kernels::Any);

  // What the rules prove of the output over the declared ranges and sizes.
  Enclosure proved_range() const;
  double proved_error() const;

  // Sizes and inputs that are hard on kernels: extreme, tiny, sparse, nearly equal or cancelling.
  Case random_case(uint64_t seed) const;
  // The largest sizes, with these values for the inputs in order. A short list ends by repeating its last value.
  Case case_of(const std::vector<Values>& inputs) const;

  // Whether the plan allows these output values in a case.
  bool allows(const Case& input, const Values& output) const;
  std::vector<Enclosure> allowed(const Case& input) const;
  // The output of one permitted kernel.
  Values emulated(const Case& input, uint64_t kernel) const;
  // The greatest error of the output among `kernels` permitted kernels.
  double greatest_error(const Case& input, int kernels) const;

  // Holds one permitted kernel to the rules at every node: to the case's allowed values, and to proofs over the case
  // alone, over the hull of its values, and over the declared ranges. Describes the first breach, if any.
  std::string breach(const Case& input, uint64_t kernel) const;
  // The same for a kernel of which only the output is known.
  std::string breach(const Case& input, const Values& output) const;
  // Whether a proof over the case alone has a finite error, so that `breach` had something to find.
  bool is_telling(const Case& input) const;

 private:
  enum class Use { Case, ProofOfCase, ProofOfHull, Proof };

  std::string breach_of(const Case& input, const std::vector<Values>& values) const;
  std::map<NodeId, Bound> bounds(Use use, const Case& input) const;
  Bound leaf_bound(Use use, int tensor, const Case& input, const Scope& scope) const;
  NodeId output() const { return program_.tensors.back().node; }

  Program program_;
  Plan plan_;
  std::map<NodeId, Bound> proof_;
};

}  // namespace tpcheck::test
