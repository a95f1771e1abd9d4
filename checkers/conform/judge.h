#pragma once

#include <map>
#include <vector>

#include "checkers/rules/plan.h"
#include "core/finding.h"
#include "program/case.h"
#include "reference/ideal.h"

namespace tpcheck {

// How little room the plan left to the values that were judged.
struct Sharpness {
  int64_t values = 0;
  int64_t pinned = 0;    // Only one value was allowed.
  int64_t sharp = 0;     // The allowed values spanned at most a quarter of the tensor's largest value.
  bool telling = false;  // Some were sharp in a tensor that could not be all zeros.

  Sharpness& operator+=(const Sharpness& other);
  // Nothing that was checked could tell a right kernel from a badly wrong one.
  bool vacuous() const { return !telling && sharp < values; }
};

struct Judgement {
  std::vector<Finding> findings;
  bool within_plan = true;  // Any findings are the fault of the declared ranges.
  std::map<NodeId, Sharpness> sharpness;
};

// The nodes of the outputs.
std::vector<NodeId> output_nodes(const Program& program);

// Holds what a target computed in one case to what the plan permits. Each node in `computed` is judged from the
// nearest computed values before it. `ideal` has the outputs.
Judgement judge(const Plan& plan, const Case& input, const std::map<NodeId, Tensor>& computed, reference::Ideal& ideal);

}  // namespace tpcheck
