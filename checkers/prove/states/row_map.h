#pragma once

#include "checkers/prove/states/row_form.h"

namespace tpcheck {

// How the exact step changes the 2-norm of a row of at most `length` elements, for atoms within their ideals' bounds.
class RowMap {
 public:
  RowMap(const RowForm& form, const Loop::Bounds& bounds, Mag length);

  // Bounds the factor on an error, and its part that is owed to the decay.
  Mag gain() const { return gain_ + strays_; }
  Mag gate() const { return gate_; }
  // Bounds what the delta rule calls beta |k|^2.
  Mag overshoot() const { return overshoot_; }

  // Bounds the next norm, where r bounds this one.
  Mag reach(Mag r) const;
  // Bounds the next norm less r, for each r in [lo, hi] that bounds this one.
  double rise(double lo, double hi) const;

 private:
  // The next norm is at most gain r + written, and its square at most (gate r)^2 + energy.
  struct Corner {
    Mag gain;
    Mag written;
    Mag gate;
    Mag energy;
  };

  void add_corner(const Enclosure& d, const Enclosure& g, Mag h, Mag fade, Mag key);

  std::vector<Corner> corners_;
  Mag strays_;
  Mag rest_;
  Mag gain_;
  Mag gate_;
  Mag overshoot_;
};

}  // namespace tpcheck
