#pragma once

#include <map>

#include "checkers/rules/bound.h"
#include "checkers/rules/plan.h"

// What may happen to a value on its way into an operation.
namespace tpcheck::rules {

// Rounding a wider value to f32, and taking a subnormal for zero.
struct Reading {
  bool narrows = false;
  bool flushes = false;

  bool changes(const Enclosure& x) const;
};

// How a node may read one of its operands, whose bounds are in `bounds`.
Reading reading_of(const Plan& plan, const Node& node, int operand, const std::map<NodeId, Bound>& bounds);

// Whether flushing a value may change its comparison with `other`.
bool flush_may_turn_comparison(const Enclosure& other);

// `x`, which has at most `bits` significant bits, as it is read.
Outcome as_read(const Enclosure& x, int bits, Reading reading, const Plan& plan);

}  // namespace tpcheck::rules
