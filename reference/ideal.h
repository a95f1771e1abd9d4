#pragma once

#include <map>
#include <memory>
#include <vector>

#include "numeric/enclosure.h"
#include "program/case.h"
#include "reference/grid.h"

namespace tpcheck::reference {

// The ideal values of some nodes in one case. The program and the case must outlive it.
class Ideal {
 public:
  // `effort` limits the second tier: about that many operations on intervals, in all.
  Ideal(const Program& program, const Case& input, const std::vector<NodeId>& nodes, int64_t effort);
  ~Ideal();

  // Sets the effort anew.
  void allow(int64_t effort);

  bool has(NodeId node) const { return grids_.contains(node); }
  const Grid<Enclosure>& operator[](NodeId node) const { return grids_.at(node); }

  // Recomputes one element of any node, and only what it depends on, with Boost.Multiprecision at rising precision,
  // until it is as narrow as doubles allow. It may stay wide: at an exact tie of inexact values, or when the effort
  // is spent.
  Enclosure refine(NodeId node, int64_t index);

  // Whether the second tier shows that an element is not this integer.
  bool differs(NodeId node, int64_t index, int64_t value);

  // The values of a node, and the first element, if any, that is not known to 8 digits of the node's largest.
  // Sets the effort itself.
  struct Values {
    Tensor tensor;
    std::optional<int64_t> uncertain;
  };
  Values values(NodeId node);

 private:
  struct Tiers;
  std::map<NodeId, Grid<Enclosure>> grids_;
  std::unique_ptr<Tiers> tiers_;
};

// Whether `x` is one special value, or reals that differ by at most `relative` times their size.
bool is_narrow(const Enclosure& x, double relative);

// A member near the middle; NaN if it is not even clear that `x` is real, or which special it is.
double representative(const Enclosure& x);

}  // namespace tpcheck::reference
