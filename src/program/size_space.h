#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "program/program.h"

namespace tpcheck {

// The dims that the formulas read, ascending.
std::vector<int> dims_in(const std::vector<Formula>& formulas);

// Decides questions about every declared size, by halving ranges of sizes until a test settles each. Throws
// Unsupported, with no location, when that takes too long.
class SizeSpace {
 public:
  // Whether something is certain to hold throughout a box. It must be exact on a box that fixes the dims it reads.
  using BoxTest = std::function<bool(const SizeBox&)>;
  enum class Prefer { Small, Large };

  // `dims` may grow while this is in use.
  explicit SizeSpace(const std::vector<Dim>& dims) : dims_(dims) {}

  // Sizes at which the test fails. It depends only on the dims that `subjects` read.
  std::optional<Sizes> counterexample(const std::vector<Formula>& subjects, const BoxTest& holds,
                                      Prefer prefer = Prefer::Small);
  // Sizes at which the condition is 0 or has no value.
  std::optional<Sizes> counterexample(const Formula& condition);
  bool always(const Formula& condition) { return !counterexample(condition); }

  Sizes smallest() const;
  // " when N = 3 and T = 1", of the dims that `subjects` read; nothing if they read none.
  std::string when(const std::vector<Formula>& subjects, const Sizes& sizes) const;

 private:
  std::optional<Sizes> refute(const Formula& condition);
  std::vector<int> split_order(const std::vector<Formula>& subjects) const;
  Formula on_lattice(const Formula& formula, const SizeBox& box, const SizeBox& steps) const;
  SizeBox lattice_steps(const SizeBox& box) const;
  void spend(int64_t trials);

  const std::vector<Dim>& dims_;
  std::map<std::string, std::optional<Sizes>> answers_;  // By the text of the condition.
  int64_t trials_ = 0;
};

}  // namespace tpcheck
