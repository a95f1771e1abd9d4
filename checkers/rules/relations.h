#pragma once

#include "checkers/rules/families.h"

// Intervals forget that two operands come from one tensor. These rules read that from the graph, so that a softmax,
// a norm, a quantizer or a ReLU that a program spells out can be bounded too. They are about ideals alone.
namespace tpcheck::rules {

// What the ideal of a step satisfies because of how its operands are related.
struct Implied {
  Enclosure range = anything();
  RowNorms norms;

  bool narrows() const { return range.lo > -kInfinity || range.hi < kInfinity; }
};

Implied implied_by_graph(const Step& step);

// For `where(x < t, a, b)` with a literal t, where one branch is x and the other a function of x alone: the greatest
// distance between the ideal branches at any x for which the computed condition may be wrong. Otherwise unbounded.
Mag jump_at_threshold(const Step& step, Mag error_of_a, Mag error_of_b);

}  // namespace tpcheck::rules
