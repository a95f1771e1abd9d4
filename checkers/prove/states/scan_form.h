#pragma once

#include "checkers/prove/states/loop.h"

namespace tpcheck {

// The ideal of one element, as slope * s + offset for the state's element s at its place.
struct Affine {
  Enclosure slope;
  Enclosure offset;

  Enclosure at(const Enclosure& s) const { return slope * s + offset; }
};

inline Affine hull(const Affine& a, const Affine& b) { return {hull(a.slope, b.slope), hull(a.offset, b.offset)}; }

// A state whose every element has a next value that is affine in its own, and depends on no other.
class ScanForm {
 public:
  static std::optional<ScanForm> of(const Plan& plan, const TensorDecl& state);

  // The nodes that depend on the state or on a junction.
  std::set<NodeId> inside;
  // Nodes of which an element of the next state reads one element, to several ends: a gate that sets both the decay
  // and the input's gain. Intervals lose that, so a proof splits their ranges.
  std::vector<NodeId> junctions;

  // For the junctions and other operands within `bounds`, the slope and offset lie in the convex hull of these.
  std::vector<Grid<Affine>> corners(const Loop& loop, const Loop::Bounds& bounds) const;

 private:
  ScanForm(const Plan& plan, const TensorDecl& state) : program_(&plan.program), state_(&state) {}

  // Nodes whose ideals are the same, element by element.
  using Twins = std::vector<NodeId>;

  bool is_linear_in(const Twins& sources) const;

  const Program* program_;
  const TensorDecl* state_;
  std::vector<Twins> linear_junctions_;
};

}  // namespace tpcheck
