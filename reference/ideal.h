#pragma once

#include <map>
#include <memory>
#include <vector>

#include "numeric/enclosure.h"
#include "program/case.h"
#include "reference/trajectory.h"

namespace tpcheck::reference {

// The ideal values of some nodes at one step of a case, at first the first. The program must outlive it.
class Ideal {
 public:
  // `effort` limits the second tier: about that many operations on intervals, in all.
  Ideal(const Program& program, const Case& input, const std::vector<NodeId>& nodes, int64_t effort);
  ~Ideal();

  // Goes on to the next step, which has these inputs.
  void advance(const std::map<int, Tensor>& inputs);
  // Lets the second tier take the steps again, where the states have lost too many digits.
  void allow_for_states(int64_t effort);

  const Trajectory& trajectory() const { return trajectory_; }

  // Sets the effort anew.
  void allow(int64_t effort);

  bool has(NodeId node) const { return grids_.contains(node); }
  const Grid<Enclosure>& operator[](NodeId node) const { return grids_.at(node); }

  // Recomputes one element of any node, and only what it depends on, with Boost.Multiprecision at rising precision,
  // until it is as narrow as doubles allow. It may stay wide: at an exact tie of inexact values, or when the effort
  // is spent.
  Enclosure refine(NodeId node, int64_t index);

  // Whether any element was asked of it that it did not hold.
  bool was_lacking() const { return was_lacking_; }

  // Whether the second tier shows that an element is not this integer.
  bool differs(NodeId node, int64_t index, int64_t value);

  // The values of a node, and the first element, if any, that is not known to 8 digits of the node's largest.
  // Each step after the first spends only the effort that is left.
  struct Values {
    Tensor tensor;
    std::optional<int64_t> uncertain;
  };
  Values values(NodeId node);

 private:
  struct Tiers;
  struct StateTiers;

  Tiers& tiers();
  void sharpen_states();

  const Program& program_;
  Case input_;
  int64_t step_ = 0;
  int64_t effort_;
  int64_t state_effort_ = 0;
  bool was_lacking_ = false;
  Trajectory trajectory_;
  std::map<NodeId, Grid<Enclosure>> grids_;
  std::unique_ptr<Tiers> tiers_;
  std::unique_ptr<StateTiers> state_tiers_;
};

// Whether `x` is one special value, or reals that differ by at most `relative` times their size.
bool is_narrow(const Enclosure& x, double relative);

// A member near the middle; NaN if it is not even clear that `x` is real, or which special it is.
double representative(const Enclosure& x);
std::vector<double> representatives(const Grid<Enclosure>& grid);

}  // namespace tpcheck::reference
