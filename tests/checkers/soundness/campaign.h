#pragma once

#include <string>

#include "tests/checkers/soundness/examination.h"
#include "tests/checkers/soundness/recipe.h"

namespace tpcheck::test {

// Examines the numbered programs of one seed, and keeps the totals.
class Campaign {
 public:
  explicit Campaign(uint64_t seed, std::function<void(Plan&)> alter = {}) : seed_(seed), alter_(std::move(alter)) {}

  Experiment experiment(uint64_t number) const;
  // Empty, or a violation: its program, shrunk, with the target and the case.
  std::string run(uint64_t number);

  int64_t total(const std::string& what) const { return totals_.contains(what) ? totals_.at(what) : 0; }
  const std::set<std::string>& operations() const { return operations_; }
  const std::set<std::string>& kernels() const { return kernels_; }
  std::string summary() const;

 private:
  std::string shrunk_report(uint64_t number) const;

  uint64_t seed_;
  std::function<void(Plan&)> alter_;
  std::map<std::string, int64_t> totals_;
  std::set<std::string> operations_;
  std::set<std::string> kernels_;
};

}  // namespace tpcheck::test
