#pragma once

#include <map>
#include <memory>
#include <vector>

#include "checkers/fuzz/script.h"
#include "checkers/fuzz/trial.h"
#include "ptx/inspection.h"

namespace tpcheck {

// The cases worth changing: those that took a branch in a new way, and those that came nearest to a limit.
// Its size is bounded.
class Pool {
 public:
  using Parents = std::vector<std::shared_ptr<const Script>>;

  explicit Pool(const Program& program) : program_(program) {}

  void consider(const Trial& trial, const ptx::Inspection& inspection);

  const Parents& novel() const { return novel_; }
  // For each class of size by nearness, and for each tensor with a claim by its error.
  Parents leaders() const;

  int64_t branches() const;
  int64_t branches_taken() const;

 private:
  struct Seen {
    int conditions = 0;
    std::vector<std::array<uint32_t, 3>> magnitudes;  // For each count, a bit for each bit width that it has had.
  };

  bool note_branches(const ptx::Inspection& inspection);

  const Program& program_;
  std::map<const void*, Seen> seen_;
  Parents novel_;
  int64_t novel_bytes_ = 0;
  std::map<int, std::multimap<double, std::shared_ptr<const Script>>> leaders_;  // By tensor, and below 0 by size.
};

}  // namespace tpcheck
