#pragma once

#include <functional>

#include "checkers/rules/chain/first_order.h"

// Splits the ranges of a chain's sources, worst box first, to lower the greatest score of any box.
namespace tpcheck::rules {

struct Goal {
  std::function<double(const Element&)> score;
  // A box with this score or less needs no splitting, given the greatest score of a sliver, which none would lower.
  std::function<double(double reached)> enough;
  // Whether its slivers are single values, and it goes on however slowly the score falls.
  bool is_exhaustive = false;
  bool reads_ranges = false;  // Whether the score depends on more than the error.
};

// Lowers a score until it is within a small share of that of a sliver. A sweep goes all the way.
Goal least_score(std::function<double(const Element&)> score, bool sweeps, bool reads_ranges);
Goal least_error(bool sweeps);

struct Partition {
  Element all;   // What the boxes prove together.
  double score;  // The greatest among them.
  Box worst;     // The sliver with the greatest score.
  double work;   // In cells.
};

Partition partition(FirstOrder& rules, const std::vector<Sources>& cells, const Goal& goal, double effort);

}  // namespace tpcheck::rules
