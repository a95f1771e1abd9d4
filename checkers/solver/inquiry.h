#pragma once

#include <functional>
#include <map>
#include <string>

#include "checkers/solver/solver.h"
#include "reference/grid.h"

namespace tpcheck {

// What Z3 may take for granted, over all sizes.
struct Knowledge {
  const Program& program;
  FactsOf facts;
  std::function<Grid<Enclosure>(NodeId)> ideal;  // Element by element, and so dearer than `facts`.
  std::map<NodeId, Enclosure> ideal_ranges;      // Of the states, whose facts may say little of their ideal.
  bool doubts_rules = false;                     // Z3 is told nothing of a node that it can work out.
  std::optional<Rdu> rdu;                        // The target, whose own roundings count too.
};

// The queries about one claim, and the work that they may still take together.
struct Inquiry {
  // In units that take about a second. It is counted in steps of Z3 and never by the clock, so the answers are the
  // same on every machine.
  double effort = 0;
  QuerySink sink;
  std::string label;  // Each script's own label is joined to this,
  std::string title;  // and its first comment is this.
};

// What `y in [lo, hi]` allows: an infinite end is one of its values.
inline Enclosure closed_range(double lo, double hi) {
  const int infinities = (lo == -kInfinity ? kMinusInfinity : 0) | (hi == kInfinity ? kPlusInfinity : 0);
  return {lo, hi, kNoQuantum, static_cast<uint8_t>(infinities)};
}

// A claim's numbers, at their strictest over some sizes.
struct Demand {
  Claim::Kind kind = Claim::Kind::Finite;
  double first = 0;
  double second = 0;

  bool operator==(const Demand&) const = default;
};

}  // namespace tpcheck
