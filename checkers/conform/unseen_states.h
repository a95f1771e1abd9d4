#pragma once

#include <map>

#include "checkers/conform/evidence.h"

namespace tpcheck {

// The values that the plan allows for states that the target does not show between steps.
class UnseenStates {
 public:
  const std::map<int, Grid<Enclosure>>& values() const { return values_; }

  // Goes on to the next step, from the values that the rules allow at the end of this one.
  void advance(const Evidence& evidence, std::map<int, Grid<Enclosure>> allowed);

 private:
  std::map<int, Grid<Enclosure>> values_;
  std::map<int, Mag> radii_;  // For a LinearLoop: how far a row may be from its ideal, in the 2-norm.
};

}  // namespace tpcheck
