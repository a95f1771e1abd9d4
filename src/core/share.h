#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/error.h"

namespace tpcheck {

// What a bound owes to one line of the program, or to a run of lines where proofs are dear.
struct LineShare {
  Location location;
  int last_line = 0;
  double share = 0;
  std::vector<std::pair<std::string, double>> operations;  // Each with its part of `share`, where they are told apart.
};

}  // namespace tpcheck
