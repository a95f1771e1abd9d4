#pragma once

#include <map>
#include <optional>
#include <vector>

#include "checkers/conform/evidence.h"

namespace tpcheck {

// How little room the plan left to the values that were judged.
struct Sharpness {
  int64_t values = 0;
  int64_t pinned = 0;    // Only one value was allowed.
  int64_t sharp = 0;     // The allowed values spanned at most a quarter of the tensor's largest value.
  bool telling = false;  // Some were sharp in a tensor that could not be all zeros.
  double width = 0;      // The sum of the widths of the finite sets that were permitted before the last rounding.

  Sharpness& operator+=(const Sharpness& other);
  // Nothing that was checked could tell a right kernel from a badly wrong one.
  bool vacuous() const { return !telling && sharp < values; }
};

struct WrongElement {
  NodeId node = 0;
  int64_t index = 0;
  Enclosure allowed;
};

struct Judgement {
  std::vector<Finding> findings;
  bool within_plan = true;            // Any findings are the fault of the declared ranges.
  std::optional<WrongElement> wrong;  // The one that left the plan.
  // The largest share of its tolerance that a value is certain to have used, apart from its last rounding.
  double nearness = 0;
  std::map<NodeId, Sharpness> sharpness;
  double share = 1;                              // Of the case's values that were found.
  std::map<int, Grid<Enclosure>> unseen_states;  // What each may hold at the end of the step.
};

// Holds what a target computed in one case to what the plan permits. Each computed node is judged from the nearest
// computed values before it. Where the node of `only_around` is computed in tiles, no tile but that element's is.
Judgement judge(const Evidence& evidence, const std::optional<WrongElement>& only_around = std::nullopt);

}  // namespace tpcheck
