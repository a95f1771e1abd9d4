#pragma once

#include "checkers/witness/site.h"

namespace tpcheck::witness {

// The rounding that a site's f32 result still has to pass, if any.
class LastRounding {
 public:
  explicit LastRounding(const Site& site);

  bool exists() const { return rounding_.has_value(); }
  double result(double value) const;
  // Its greatest relative error.
  double unit() const;

  struct Target {
    double value;
    double spacing;
  };
  // The next value from `value` toward zero that it moves farthest in the direction of `sign`, but for a margin of
  // this share of the spacing.
  Target target_near(double value, double sign, double margin) const;

 private:
  std::optional<Rounding> rounding_;
};

}  // namespace tpcheck::witness
