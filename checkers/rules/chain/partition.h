#pragma once

#include <functional>

#include "checkers/rules/chain/first_order.h"

// Splits the ranges of a chain's sources, worst box first, to lower the greatest score of any box.
namespace tpcheck::rules {

struct Goal {
  std::function<double(const Element&)> score;
  // A box with this score or less needs no splitting, given the greatest score of a sliver, which none would lower.
  std::function<double(double reached)> enough;
  // Whether to go down to single values, however slowly the score falls.
  bool is_exhaustive = false;
};

// Lowers a score until it is within a small share of that of a sliver. A sweep goes all the way.
Goal least_score(std::function<double(const Element&)> score, bool sweeps);
Goal least_error(bool sweeps);

struct Partition {
  Element all;   // What the boxes prove together.
  double score;  // The greatest among them.
  Box worst;     // The sliver with the greatest score.
  double work;   // In cells.
};

Partition partition(FirstOrder& rules, const std::vector<Sources>& cells, const Goal& goal, double effort);

}  // namespace tpcheck::rules
