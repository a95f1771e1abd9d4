#pragma once

#include "checkers/solver/filling.h"
#include "checkers/solver/inquiry.h"

namespace tpcheck::solver {

// The first steps of a program with state, as one graph. Each step has its own inputs, and reads what the one before
// it stored.
class Unrolling {
 public:
  // `first` holds in the first step, and `later` in each of the others. Both must outlive this.
  Unrolling(const Knowledge& first, const Knowledge& later, int64_t steps);
  Unrolling(const Unrolling&) = delete;
  Unrolling& operator=(const Unrolling&) = delete;

  const Knowledge& knowledge() const { return knowledge_; }
  // What stands for a node of the program in a step, counted from 0.
  NodeId at(int64_t step, NodeId id) const;
  // Patches of this graph's tensors, as those of the program's in their steps.
  Filling rolled(Filling filling) const;

 private:
  const Program& original_;
  int64_t steps_;
  Program program_;
  Knowledge knowledge_;
};

}  // namespace tpcheck::solver
